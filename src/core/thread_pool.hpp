#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <thread>
#include <vector>

namespace foveal::core {

// Threads that take numbered tasks, lowest first. The caller is one of them, and never waits for a
// thread that has no task, so a busy machine delays it no more than it must.
class ThreadPool {
 public:
  explicit ThreadPool(std::size_t threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool() { stop(); }

  // Calls `task(number, thread)` for each number below `count`, and returns when all are done. The
  // caller is thread 0. Tasks do not throw, and only one thread calls this at a time.
  // When only others still work, it sleeps, or else calls `while_waiting` again and again.
  template <class Task>
  void run(std::int64_t count, const Task& task,
           const std::function<void()>* while_waiting = nullptr) {
    run({count, while_waiting, &task,
         [](const void* erased, std::int64_t number, std::size_t thread) {
           (*static_cast<const Task*>(erased))(number, thread);
         }});
  }

 private:
  struct Job {
    std::int64_t count;
    const std::function<void()>* while_waiting;
    const void* task;
    void (*call)(const void* task, std::int64_t number, std::size_t thread);
  };

  void run(const Job& job);
  void take_tasks(const Job& job, std::size_t thread);
  void serve(std::size_t thread);
  void stop();

  // A thread enters before it looks at the job, and the caller withdraws the job before it waits
  // for the threads to leave. So no thread can hold a job that is gone.
  std::atomic<const Job*> job_ = nullptr;
  std::atomic<std::uint32_t> threads_inside_ = 0;
  std::atomic<std::uint32_t> announcements_ = 0;
  std::atomic<bool> is_stopping_ = false;
  alignas(64) std::atomic<std::int64_t> next_number_ = 0;
  std::vector<std::thread> helpers_;
};

}  // namespace foveal::core
