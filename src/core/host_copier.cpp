#include "core/host_copier.hpp"

#include <algorithm>
#include <exception>

#include "core/thread_pool.hpp"

namespace foveal::core {
namespace {

// An outer one if it has enough to share, so that the pieces of a dense tensor are dense.
Axis axis_to_cut(const Axes& shape) {
  constexpr std::int64_t enough = 4;
  const auto enough_or_size = [](std::int64_t size) { return size < enough ? size : enough; };
  return static_cast<Axis>(std::ranges::max_element(shape, {}, enough_or_size) - shape.begin());
}

}  // namespace

// Null if the system has no threads, or no memory for them.
ThreadPool* HostCopier::started_pool() {
  constexpr std::uint32_t most_useful_threads = 8;
  if (pool_) return pool_.get();
  const std::uint32_t threads =
      most_threads_ != 0 ? most_threads_ : std::thread::hardware_concurrency();
  try {
    pool_ = std::make_shared<ThreadPool>(std::clamp(threads, 1U, most_useful_threads));
  } catch (const std::exception&) {
    return nullptr;
  }
  return pool_.get();
}

void HostCopier::copy(const Tensor& source, const Tensor& destination) {
  constexpr std::int64_t least_piece_bytes = std::int64_t{512} << 10U;
  const Axes& shape = destination.shape;
  const std::int64_t bytes = shape[0] * shape[1] * shape[2] * shape[3] * size_of(source.dtype);
  const Axis axis = axis_to_cut(shape);
  const std::int64_t pieces = std::min(bytes / least_piece_bytes, shape[axis]);

  // While another call has the threads, this one is better off alone than waiting.
  std::unique_lock lock(mutex_, std::defer_lock);
  ThreadPool* pool = pieces > 1 && lock.try_lock() ? started_pool() : nullptr;
  if (pool == nullptr) {
    copy_elements(source, destination);
    return;
  }
  pool->run(pieces, [&](std::int64_t piece, std::size_t /*thread*/) {
    const std::int64_t begin = shape[axis] * piece / pieces;
    const std::int64_t end = shape[axis] * (piece + 1) / pieces;
    copy_elements(source.narrowed(axis, begin, end), destination.narrowed(axis, begin, end));
  });
}

}  // namespace foveal::core
