// Copies tensors to and from staging memory. One thread is far slower than the bus, so several
// share a large tensor. They are kept, since starting them costs as much as copying megabytes.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>

#include "core/tensor.hpp"

namespace foveal::core {

class ThreadPool;

class HostCopier {
 public:
  // The caller is one of the threads. 0 is one for each processor, up to a limit.
  explicit HostCopier(std::uint32_t most_threads) : most_threads_(most_threads) {}

  // As copy_elements. Any thread may call it. It cannot fail, which would leave outputs half
  // written.
  void copy(const Tensor& source, const Tensor& destination);

 private:
  ThreadPool* started_pool();

  std::uint32_t most_threads_;
  std::mutex mutex_;
  std::shared_ptr<ThreadPool> pool_;  // With a unique_ptr, the web's planner would link threads.
};

}  // namespace foveal::core
