// Planning: two pure functions from an operation and a device's capabilities to plain data.
#pragma once

#include <array>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "core/backend.hpp"
#include "plan/device/capabilities.hpp"
#include "plan/interface.hpp"

namespace foveal::plan {

enum class Shader : std::uint8_t {
  prefill_matrix,
  decode_matrix,
  prefill_tiled,
  decode_tiled,
  decode_subgroup,
  reduce_splits,
  summarize_mask,
  list_mask,
  merge,
  append,
  copy_rows,
  recount,
  find_centers,
  pool,
  score_matrix,
  score_tiled,
  top_k,
  probe_lanes,
  copy,
};

struct Pipeline {
  Shader shader{};
  foveal_dtype operands = FOVEAL_DTYPE_NONE;  // Of the matrices, or of dot2.
  std::uint32_t subgroup_size = 0;            // 0 if any will do.
  bool is_transposed = false;                 // Of the matrices.
  bool unrolls = true;
  Constants constants;

  [[nodiscard]] bool uses_matrices() const { return constants.matrix_rows != 0; }
  auto operator<=>(const Pipeline&) const = default;
};

// A kernel for the most rows takes over from that for many in the largest calls, and one for
// values in keys where V is a part of K.
enum class Role : std::uint8_t {
  few_rows,
  many_rows,
  most_rows,
  values_in_keys,
  reduce_splits,
  summarize_mask,
  list_mask,
  top_k,
  gather_rows,
  scatter_rows,
  whole_operation
};

struct Kernel {
  Role role{};
  std::string name;
  std::string reason;
  Pipeline pipeline;
  std::uint32_t resident_workgroups = 0;  // That fill the device.
  std::uint32_t min_split_keys = 0;
  std::int64_t group_heads = 1;  // The query heads whose rows share its tiles,
  std::int64_t group_rows = 1;   // and the rows that each token takes for them.
  bool is_tuned = false;         // By `foveal tune`.
};

// The kernels for every call that a signature covers.
struct Choice {
  Capabilities capabilities;
  std::vector<Kernel> kernels;
  std::vector<std::string> passed_over;
  std::uint64_t scratch_bytes = 0;       // For the worst of those calls.
  std::uint64_t mask_scratch_bytes = 0;  // Of those, for a mask's summary or its lists.

  // Null if there is none.
  [[nodiscard]] const Kernel* find(Role role) const;
};

// A tensor of a pass. The back end adds its buffer's address to the offset in the parameters.
struct TensorUse {
  std::size_t address_at = 0;
  core::Tensor tensor;
};

using Grid = std::array<std::uint32_t, 3>;

// One dispatch.
struct Pass {
  Role role{};
  Grid grid{};
  Grid whole_grid{};  // That this one was cut from.
  std::vector<std::byte> parameters;
  std::vector<TensorUse> tensors;
  bool needs_barrier = false;  // It shares bytes with an earlier pass, and one of them writes.
  bool starts_slice = false;
  double seconds = 0;  // A rough estimate, for cutting slices.
  std::uint32_t key_splits = 0;
  // Words that the back end keeps for an AttendParameters. They are zero before and after each run.
  std::uint32_t counters = 0;
};

struct TunedRow;

Choice choose(const core::Operation& signature, const Capabilities& capabilities);
// Where one of the rows is for the signature, it comes before the tuning table.
Choice choose(const core::Operation& signature, const Capabilities& capabilities,
              const std::vector<TunedRow>& tuned);

std::vector<Pass> schedule(const Choice& choice, const core::Operation& call,
                           const core::Scratch& scratch);

std::vector<const Kernel*> kernels_in(const Choice& choice, const std::vector<Pass>& passes);
// Those that have to be compiled.
std::vector<const Kernel*> kernels_for(const Choice& choice, const core::Operation& signature,
                                       core::Coverage coverage);

core::Explanation explain(const Choice& choice, const std::vector<Pass>& passes);

}  // namespace foveal::plan
