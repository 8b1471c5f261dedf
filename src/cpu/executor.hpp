#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "core/tensor.hpp"
#include "core/thread_pool.hpp"
#include "cpu/interrupt_poller.hpp"
#include "cpu/workspace.hpp"

namespace foveal::cpu {

// What runs a device's steps: its vector loops, its threads and their memory.
class Executor {
 public:
  Executor(const Simd& simd, std::size_t threads, const foveal_device_options& options = {});

  [[nodiscard]] const Simd& simd() const { return simd_; }
  [[nodiscard]] std::size_t threads() const { return workspaces_.size(); }
  [[nodiscard]] InterruptPoller& poller() { return poller_; }

  // Whoever runs steps holds one. The wait for it can be interrupted.
  class Reservation {
   public:
    explicit Reservation(Executor& executor);
    Reservation(const Reservation&) = delete;
    Reservation& operator=(const Reservation&) = delete;
    ~Reservation();

   private:
    Executor& executor_;
  };
  [[nodiscard]] bool is_reserved_by_this_thread() const {
    return holder_.load(std::memory_order_relaxed) == std::this_thread::get_id();
  }

  // Calls `task(number, workspace)` for each number below `count`. `cost` is that of them all,
  // roughly, in multiply-adds. Which thread gets a task must make no difference to its result.
  // After an interrupt the remaining tasks are skipped, and this throws.
  template <class Task>
  void for_each(std::int64_t count, double cost, const Task& task) {
    constexpr double worth_waking_threads = 200'000;
    constexpr double long_task_cost = 1e9;
    const auto run = [&](std::int64_t number, std::size_t thread) {
      if (!poller_.is_interrupted(thread)) task(number, *workspaces_[thread]);
    };
    if (count <= 1 || cost < worth_waking_threads) {
      for (std::int64_t number = 0; number < count; ++number) run(number, 0);
    } else if (poller_.is_enabled() && cost >= long_task_cost * static_cast<double>(count)) {
      const std::function<void()> poll = [&] { poller_.is_interrupted(0); };
      pool_.run(count, run, &poll);
    } else {
      pool_.run(count, run);
    }
    if (poller_.is_interrupted(0)) core::Interrupt::raise();
  }

  // Returns `condition`, and notes a fault if it is false.
  bool holds(bool condition, foveal_fault fault) {
    if (!condition) faults_.fetch_or(fault, std::memory_order_relaxed);
    return condition;
  }
  // Moves the noted faults to a status word, if there is one.
  void report_faults(const core::Tensor* status);

 private:
  Simd simd_;
  InterruptPoller poller_;
  std::timed_mutex mutex_;
  std::atomic<std::thread::id> holder_;
  std::atomic<std::int32_t> faults_ = 0;
  std::vector<std::unique_ptr<Workspace>> workspaces_;
  core::ThreadPool pool_;
};

// The cost of passing one element through memory, for Executor::for_each.
inline constexpr double element_cost = 16;

// A bound operation, whose tensors have host addresses. It reads all lengths when it runs, and
// allocates nothing then.
class Step {
 public:
  virtual ~Step() = default;
  virtual void run(Executor& executor) = 0;
};

struct Resources {
  std::span<float> scratch;
  std::size_t threads;
};

}  // namespace foveal::cpu
