#include "plan/kernels/tuned_rows.hpp"

#include <algorithm>
#include <bit>

namespace foveal::plan {

std::string to_text(const TunedKey& key) {
  return core::format("{}, {}, head size {}{}", name_of(key.kernel), core::name_of(key.cache),
                      key.head_dim, key.group != 0 ? core::format(", group {}", key.group) : "");
}

core::Attend call_like(const TunedKey& key, std::int64_t q_length) {
  constexpr std::int64_t usual_group = 4;
  constexpr std::int64_t keys = 4096;
  const auto rows = [](foveal_dtype dtype, std::int64_t heads, std::int64_t tokens,
                       std::int64_t channels) {
    return foveal_tensor{.dtype = dtype, .rank = 4, .shape = {1, heads, tokens, channels}};
  };
  const core::CacheFormat& format = core::cache_format(key.cache);
  foveal_attend call{.operation = FOVEAL_ATTEND};
  call.q = call.out = rows(format.is_quantized() ? FOVEAL_DTYPE_F16 : key.cache,
                           key.group != 0 ? key.group : usual_group, q_length, key.head_dim);
  call.k = call.v = rows(key.cache, 1, keys, format.row_elements(key.head_dim));
  if (const std::int64_t scales = format.row_scales(key.head_dim))
    call.k_scales = call.v_scales = rows(FOVEAL_DTYPE_F16, 1, keys, scales);
  return std::get<core::Attend>(core::validate(&call.operation));
}

foveal_kernel default_kernel(Role role, const core::Attend& call,
                             const Capabilities& capabilities) {
  for (const Variant& variant : variants(capabilities.api)) {
    if (variant.role == role && fit(variant, call, capabilities).kernel) return variant.kernel;
  }
  return FOVEAL_KERNEL_AUTO;
}

const TunedRow* find_row(std::span<const TunedRow> rows, foveal_kernel kernel,
                         const core::Attend& call) {
  if (call.blocks || call.indices || call.batch_invariant || !call.tuning.tunables.empty())
    return nullptr;
  const std::int64_t group = std::bit_ceil(static_cast<std::uint32_t>(call.group_size()));
  const auto found = std::ranges::find_if(rows, [&](const TunedRow& row) {
    const TunedKey& key = row.key;
    return key.kernel == kernel && key.cache == call.cache.k.dtype &&
           key.cache == call.cache.v.dtype && key.head_dim == call.head_dim() &&
           key.head_dim == call.value_dim() && (key.group == 0 || key.group == group);
  });
  return found != rows.end() ? &*found : nullptr;
}

Fit fit_exactly(const Setting& setting, core::Attend call, const Capabilities& capabilities) {
  const Variant* variant = find_variant(setting.kernel, capabilities.api);
  if (variant == nullptr) return {.obstacle = "this API has no such kernel"};
  call.tuning.kernel = setting.kernel;
  call.tuning.tunables = setting.tunables;
  return fit(*variant, call, capabilities, Shrinking::forbidden);
}

std::string obstacle_to(const TunedRow& row, const Capabilities& capabilities) {
  const Variant* replaced = find_variant(row.key.kernel, capabilities.api);
  const Variant* used = find_variant(row.setting.kernel, capabilities.api);
  if (replaced == nullptr || used == nullptr) return "this API has no such kernel";
  if (used->role != replaced->role) return core::format("{} is of the other family", used->name);
  const core::Attend call = call_like(row.key, 1);
  if (default_kernel(replaced->role, call, capabilities) != row.key.kernel) return {};
  return fit_exactly(row.setting, call, capabilities).obstacle;
}

}  // namespace foveal::plan
