#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "core/tensor.hpp"
#include "cpu/thread_pool.hpp"
#include "cpu/workspace.hpp"

namespace foveal::cpu {

// What runs a device's steps: its vector loops, its threads and their memory.
class Crew {
 public:
  Crew(const Simd& simd, std::size_t threads);

  [[nodiscard]] const Simd& simd() const { return simd_; }
  [[nodiscard]] std::size_t threads() const { return workspaces_.size(); }
  // Whoever runs steps holds this.
  [[nodiscard]] std::unique_lock<std::mutex> reserve() { return std::unique_lock(mutex_); }

  // Calls `task(number, workspace)` for each number below `count`. `cost` is that of them all,
  // roughly, in multiply-adds. Which thread gets a task must make no difference to its result.
  template <class Task>
  void for_each(std::int64_t count, double cost, const Task& task) {
    constexpr double worth_waking_threads = 200'000;
    if (count > 1 && cost >= worth_waking_threads) {
      pool_.run(count, [&](std::int64_t number, std::size_t thread) {
        task(number, *workspaces_[thread]);
      });
      return;
    }
    for (std::int64_t number = 0; number < count; ++number) task(number, *workspaces_.front());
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
  std::mutex mutex_;
  std::atomic<std::int32_t> faults_ = 0;
  std::vector<std::unique_ptr<Workspace>> workspaces_;
  ThreadPool pool_;
};

// The cost of passing one element through memory, for Crew::for_each.
inline constexpr double element_cost = 16;

// A bound operation, whose tensors have host addresses. It reads all lengths when it runs, and
// allocates nothing then.
class Step {
 public:
  virtual ~Step() = default;
  virtual void run(Crew& crew) = 0;
};

struct Resources {
  std::span<float> scratch;
  std::size_t threads;
};

}  // namespace foveal::cpu
