// The two products of attention, for a tile of rows and a tile of keys.
//
// Many rows widen the keys once, into a form that suits a plain matrix product. For few rows that
// would cost more than the product, so they convert each element as they load it.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/tuning.hpp"
#include "cpu/workspace.hpp"

namespace foveal::cpu {

enum class Family : std::uint8_t { few_rows, many_rows };

Family family_for(std::size_t rows, const core::Tuning& tuning);

// Refuses what only a GPU has.
void check_tuning(const core::Tuning& tuning);

class Products {
 public:
  Products(const Simd& simd, Workspace& workspace, Family family)
      : simd_(simd), workspace_(workspace), family_(family) {}

  // products[r][j] = dot(queries[r], key j)
  void multiply_keys(Matrix queries, std::size_t rows, const StoredRows& keys,
                     Matrix products) const;
  void combine_values(const Combination& combination, const StoredRows& values) const;

 private:
  [[nodiscard]] Matrix staged(const StoredRows& rows) const;

  const Simd& simd_;
  Workspace& workspace_;
  Family family_;
};

}  // namespace foveal::cpu
