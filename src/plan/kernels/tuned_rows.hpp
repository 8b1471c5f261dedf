// What `foveal tune` found to be faster than the tuning table on one device.
#pragma once

#include <span>
#include <string>

#include "plan/kernels/variants.hpp"

namespace foveal::plan {

// The calls that a row is for. It names the planner's own choice, and not only its family, so that
// a row which was measured without matrices cannot keep a device off them.
struct TunedKey {
  foveal_kernel kernel = FOVEAL_KERNEL_AUTO;
  foveal_dtype cache = FOVEAL_DTYPE_NONE;
  std::int64_t head_dim = 0;
  std::int64_t group = 0;  // Query heads to a KV head, rounded up to a power of two. 0 is any.

  bool operator==(const TunedKey&) const = default;
};

// As in foveal_tuning.
struct Setting {
  foveal_kernel kernel = FOVEAL_KERNEL_AUTO;
  std::string tunables;
};

struct TunedRow {
  TunedKey key;
  Setting setting;
};

// Such as "decode_matrix, f16, head size 128, group 4".
std::string to_text(const TunedKey& key);

// A plain call of the key's kind. Its kernel plays no part.
core::Attend call_like(const TunedKey& key, std::int64_t q_length);

// The first kernel of a family that fits, or FOVEAL_KERNEL_AUTO if none does.
foveal_kernel default_kernel(Role role, const core::Attend& call, const Capabilities& capabilities);

// Null if there is none. Sparse patterns were not measured, a call's own tunables win, and an
// invariant call gives the same bits on a tuned machine as on any other with its GPU.
const TunedRow* find_row(std::span<const TunedRow> rows, foveal_kernel kernel,
                         const core::Attend& call);

// Unlike `fit` it shrinks nothing, as the result would not be what was measured.
Fit fit_exactly(const Setting& setting, core::Attend call, const Capabilities& capabilities);

// Empty if the row can be used, or if the planner would not come to it on this device.
std::string obstacle_to(const TunedRow& row, const Capabilities& capabilities);

}  // namespace foveal::plan
