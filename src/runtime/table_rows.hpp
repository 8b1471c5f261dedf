#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "core/operation.hpp"

namespace foveal::runtime {

// A decode step reads a few rows of rotary tables that were made for the whole context. Where those
// are in host memory, this rewrites a call so that only its rows are converted and copied. A call
// with a bad number in a buffer stays as it is, for the kernels to report.
//
// It owns the memory that the rewritten call views.
class TableRows {
 public:
  // To skip no more rows than these is not worth copying a tensor of positions.
  static constexpr std::int64_t few_rows = 64;

  void trim(core::Append& call);
  void trim(core::Pool& call);

  // Numbers in buffers are read back only for large f64 tables. A call with other tables must work
  // on an engine's buffers that the host cannot read.
  [[nodiscard]] static bool can_trim(const core::Tensor& cos, const core::Tensor& sin,
                                     bool numbers_are_on_host);
  // The tensor itself, or a copy if it is in a buffer.
  [[nodiscard]] core::Tensor on_host(core::Tensor numbers);
  // Leaves the tables one row for each of `positions`. Returns the new positions, as many as the
  // shape holds.
  [[nodiscard]] core::Tensor gather(core::Tensor& cos, core::Tensor& sin, const core::Axes& shape,
                                    std::span<const std::int64_t> positions);
  // Those that are f64.
  void round_to_f32(const std::vector<core::Tensor*>& tensors);

 private:
  struct Move {
    std::int64_t from, to;
  };

  // A dense tensor, not yet filled.
  core::Tensor allocate(const core::TensorName& name, foveal_dtype dtype, const core::Axes& shape);
  // Makes the table f32 with so many rows, of which only the moved ones are filled.
  void move_rows(core::Tensor& table, std::int64_t rows, std::span<const Move> moves);
  core::Batch on_host(core::Batch batch);

  // NOLINTNEXTLINE(*-c-arrays): no vector skips zeroing.
  std::vector<std::unique_ptr<std::byte[]>> memory_;
};

}  // namespace foveal::runtime
