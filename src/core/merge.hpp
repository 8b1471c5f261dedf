#pragma once

#include <foveal/foveal.h>

#include <vector>

#include "core/tensor.hpp"
#include "core/traits.hpp"

namespace foveal::core {

// foveal_merge, validated.
struct Merge {
  struct Part {
    Tensor values, lse;
  };
  std::vector<Part> parts;
  Tensor out, lse;

  template <class Self>
  static auto tensors(Self& self) {
    std::vector all{&self.out, &self.lse};
    for (auto& part : self.parts) all.insert(all.end(), {&part.values, &part.lse});
    return all;
  }
  [[nodiscard]] Traits traits() const;
};

Merge validate(const foveal_merge& given);

}  // namespace foveal::core
