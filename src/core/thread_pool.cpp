#include "core/thread_pool.hpp"

#include <cfenv>
#include <chrono>

#include "core/error.hpp"

namespace foveal::core {
namespace {

// Waking from sleep takes tens of microseconds, as long as a whole decode step can. So a thread
// first stays awake for about the time between two passes.
void wait_for_change(const std::atomic<std::uint32_t>& word, std::uint32_t seen) {
  constexpr std::chrono::microseconds awake{100};
  const auto deadline = std::chrono::steady_clock::now() + awake;
  while (word == seen && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
  word.wait(seen);
}

}  // namespace

ThreadPool::ThreadPool(std::size_t threads) {
  helpers_.reserve(threads - 1);
  try {
    for (std::size_t thread = 1; thread < threads; ++thread)
      helpers_.emplace_back(&ThreadPool::serve, this, thread);
  } catch (const std::exception& error) {
    stop();
    fail(FOVEAL_ERROR_OUT_OF_MEMORY, "only {} of {} threads could be started: {}",
         helpers_.size() + 1, threads, error.what());
  }
}

void ThreadPool::stop() {
  is_stopping_ = true;
  ++announcements_;
  announcements_.notify_all();
  for (std::thread& helper : helpers_) helper.join();
}

void ThreadPool::run(const Job& job) {
  next_number_ = 0;
  job_ = &job;
  ++announcements_;
  announcements_.notify_all();
  take_tasks(job, 0);
  job_ = nullptr;
  while (const std::uint32_t inside = threads_inside_) {
    if (job.while_waiting == nullptr) {
      wait_for_change(threads_inside_, inside);
      continue;
    }
    (*job.while_waiting)();
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
}

void ThreadPool::take_tasks(const Job& job, std::size_t thread) {
  for (std::int64_t number = next_number_++; number < job.count; number = next_number_++)
    job.call(job.task, number, thread);
}

void ThreadPool::serve(std::size_t thread) {
  std::fesetenv(FE_DFL_ENV);  // It has inherited its creator's.
  for (std::uint32_t seen = 0;;) {
    wait_for_change(announcements_, seen);
    seen = announcements_;
    if (is_stopping_) return;
    ++threads_inside_;
    if (const Job* job = job_) take_tasks(*job, thread);
    if (--threads_inside_ == 0) threads_inside_.notify_one();
  }
}

}  // namespace foveal::core
