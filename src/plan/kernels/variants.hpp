// The kernels that can run `attend`, and what each needs.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "plan/kernels/tunables.hpp"

namespace foveal::plan {

enum class Needs : std::uint8_t { nothing, subgroups, dot2, matrices, matrices_and_lanes };

struct Variant {
  foveal_kernel kernel;
  const char* name;
  Role role;
  Shader shader;
  Needs needs;
  Constants (*geometry)(Constants, const MatrixUnit&, const Tunables&);
  const char* summary;

  [[nodiscard]] bool needs_matrices() const { return needs >= Needs::matrices; }
};

// Fastest first.
std::span<const Variant> variants(Api api);

// Those of all APIs, without FOVEAL_KERNEL_AUTO.
std::vector<foveal_kernel> all_kernels();

// If the API has none, the first gives null and the second throws.
const Variant* find_variant(foveal_kernel kernel, Api api);
const Variant& variant_of(foveal_kernel kernel, Api api);

const char* name_of(foveal_kernel kernel);

// Adds what the signature fixes of the output and the optional tensors.
Constants with_epilogue(Constants constants, const core::Attend& signature, Api api);

// A kernel, or else what stands in its way.
struct Fit {
  std::optional<Kernel> kernel;
  std::string obstacle;
  Tunables tunables;  // The kernel's, after any shrinking.
};

// Of tiles that the device has no room for.
enum class Shrinking : std::uint8_t { allowed, forbidden };

Fit fit(const Variant& variant, const core::Attend& signature, const Capabilities& capabilities,
        Shrinking shrinking = Shrinking::allowed);

}  // namespace foveal::plan
