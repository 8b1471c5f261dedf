#include "workloads/random_data.hpp"

#include <algorithm>
#include <set>
#include <span>

namespace foveal::cli {

std::size_t bytes_of(const Tensor& tensor) {
  std::int64_t bytes = core::size_of(tensor.dtype);
  for (const std::int64_t size : std::span(tensor.shape, tensor.rank)) bytes *= size;
  return static_cast<std::size_t>(bytes);
}

std::vector<std::byte> bytes_from(const std::vector<std::int32_t>& numbers) {
  const std::span bytes = std::as_bytes(std::span(numbers));
  return {bytes.begin(), bytes.end()};
}

// Drawing every number would take longer than the benchmark, so runs are cut from a pool at random.
std::vector<std::byte> drawn(const Tensor& tensor, check::Random& random,
                             const std::function<double()>& number) {
  constexpr std::int64_t pool_elements = 1 << 18;
  constexpr std::int64_t run_units = 1021;  // A prime, so that runs do not line up with rows.
  const std::int64_t size = core::size_of(tensor.dtype);
  const std::int64_t unit =
      core::has_blocks(tensor.dtype) ? core::cache_format(tensor.dtype).block_bytes : size;
  const std::int64_t pool_units = pool_elements * size / unit;
  std::vector<std::byte> pool(static_cast<std::size_t>(pool_units * unit));
  for (std::int64_t at = 0; at < std::ssize(pool); at += size)
    core::store_element(pool.data() + at, tensor.dtype, number());
  std::vector<std::byte> bytes(bytes_of(tensor));
  for (std::int64_t at = 0; at < std::ssize(bytes); at += run_units * unit) {
    std::copy_n(pool.begin() + random.between(0, pool_units - run_units) * unit,
                std::min(run_units * unit, std::ssize(bytes) - at), bytes.begin() + at);
  }
  return bytes;
}

std::vector<std::int32_t> drawn_lists(const Workload& workload, check::Random& random) {
  const std::int64_t blocks = workload.kv_length / picked_block_tokens;
  const auto length = static_cast<std::size_t>(workload.picked_blocks * picked_block_tokens);
  std::vector<std::int32_t> lists;
  for (std::int64_t query = 1; query <= workload.batch * workload.q_length; ++query) {
    // Floyd's sampling.
    std::set<std::int64_t> picked;
    for (std::int64_t last = std::max<std::int64_t>(blocks - workload.picked_blocks, 0);
         last < blocks; ++last) {
      if (!picked.insert(random.between(0, last)).second) picked.insert(last);
    }
    for (const std::int64_t block : picked) {
      for (std::int64_t token = 0; token < picked_block_tokens; ++token)
        lists.push_back(static_cast<std::int32_t>(block * picked_block_tokens + token));
    }
    lists.resize(static_cast<std::size_t>(query) * length, -1);
  }
  return lists;
}

}  // namespace foveal::cli
