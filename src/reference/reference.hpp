// What each operation computes, in float64, a row at a time, on tensors in host memory. It is slow
// and obvious on purpose, and shares no arithmetic with the kernels.
#pragma once

#include <unordered_map>
#include <vector>

#include "core/operation.hpp"

namespace foveal::reference {

struct Row {
  std::vector<double> values;
  double lse = 0;
  // An error is measured against the larger of these two, both taken before the gate.
  double norm = 0;
  double noise_norm = 0;  // What the weights would make of values of unit variance.
};

std::vector<double> row_of(const core::Tensor& tensor, const core::Axes& row);
// What becomes of an input, or a product of inputs, on its way into exp, tanh or max.
double nan_unless_finite(double value);
double dot(const std::vector<double>& a, const std::vector<double>& b);

// From a KV head's second query on, it keeps that head's decoded rows. So go head by head.
class Attention {
 public:
  explicit Attention(const core::Attend& attend) : attend_(attend) {}

  [[nodiscard]] const core::Attend& operation() const { return attend_; }
  // `token` is one of the sequence's own, in a packed batch too.
  Row compute_row(std::int64_t sequence, std::int64_t head, std::int64_t token);

 private:
  using DecodedRows = std::unordered_map<std::int64_t, std::vector<double>>;  // By position.

  // Valid until the next call.
  const std::vector<double>& decoded(DecodedRows& kept, const core::Tensor& rows,
                                     const core::Tensor& scales, std::int64_t position) const;

  const core::Attend& attend_;
  std::int64_t sequence_ = -1, kv_head_ = -1;
  bool keeps_rows_ = false;
  DecodedRows keys_, values_;
};

std::uint32_t summary_word(const core::SummarizeMask& call, const core::Axes& word);
// `row` is [sequence, head, token, 0].
Row compute_row(const core::Merge& merge, const core::Axes& row);
// A row of `append` after its norm and rotary, either of which may be off, and before conversion.
std::vector<double> transformed_row(const core::Tensor& rows, const core::Axes& row,
                                    const core::RmsNorm& norm, const core::Rotary& rotary,
                                    std::int64_t position);
std::vector<double> transformed(std::vector<double> values, const core::RmsNorm& norm,
                                const core::Rotary& rotary, const core::Rotary::Position& position);

// To a destination in other memory. A row with a bad number on either side is left out.
void copy_rows(const core::CopyRows& copy, const core::Cache& destination);

// The largest error that a row may have, relative to that norm.
double tolerance_of(foveal_dtype dtype);
double tolerance(const core::Attend& attend);
double tolerance(const core::Merge& merge);

}  // namespace foveal::reference
