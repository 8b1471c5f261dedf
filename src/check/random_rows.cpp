#include "check/random_rows.hpp"

#include <vector>

#include "core/dtype.hpp"

namespace foveal::check {
namespace {

// Any quants, under a scale of either sign.
void draw_block(const core::BlockCoding& coding, Random& random, std::vector<std::byte>& block) {
  for (std::byte& byte : block) byte = static_cast<std::byte>(random.between(0, 255));
  const double levels = coding.levels != nullptr ? 256 : 1 << coding.quant_bits;
  const double scale = random.pick({-160.0, 160.0}) * random.int8_scale() / levels;
  core::store_element(block.data(), FOVEAL_DTYPE_F16, scale);
  if (coding.has_minimum)
    core::store_element(&block[2], FOVEAL_DTYPE_F16, random.normal() / 4 - scale * levels / 2);
}

}  // namespace

std::function<double()> random_elements(const core::CacheFormat& format, Random& random) {
  if (format.scales == FOVEAL_SCALES_PER_ROW) return [&random] { return random.int8_quant(); };
  if (!format.has_blocks()) return [&random] { return random.normal(); };
  return [&format, &random, block = std::vector<std::byte>(format.block_bytes),
          next = std::size_t{0}]() mutable {
    if (next % block.size() == 0) draw_block(format.coding, random, block);
    return std::to_integer<int>(block[next++ % block.size()]);
  };
}

}  // namespace foveal::check
