#include "check/trial.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "check/compare_append.hpp"
#include "core/text.hpp"
#include "reference/reference.hpp"

namespace foveal::check {

Values constant(double value) {
  return [value](const Index&) { return value; };
}

Values counting(std::size_t axis, double first) {
  return [=](const Index& index) { return first + static_cast<double>(index[axis]); };
}

Values listed(std::size_t axis, std::vector<double> values) {
  return [axis, values = std::move(values)](const Index& index) {
    return values.at(static_cast<std::size_t>(index[axis]));
  };
}

Trial::Trial(Device device, Arena& arena, foveal_kernel kernel, Witness witness)
    : device_(std::move(device)), arena_(arena), kernel_(kernel), witness_(std::move(witness)) {
  arena_.clear();
}

Values Trial::normal(double deviation) {
  return [this, deviation](const Index&) { return deviation * random_.normal(); };
}

Tensor Trial::tensor(foveal_dtype dtype, const Shape& shape, const Values& values,
                     const Layout& layout) {
  const Tensor placed = arena_.place(dtype, shape, layout);
  arena_.fill(placed, values);
  return placed;
}

Tensor Trial::integers(const std::vector<std::int64_t>& values) {
  return tensor(FOVEAL_DTYPE_I32, {std::ssize(values)}, listed(0, {values.begin(), values.end()}));
}

Attend Trial::random_attend(const Sizes& sizes) {
  const auto [batch, q_heads, kv_heads, q_length, kv_length, head_dim, given_value_dim, dtype,
              value_dtype] = sizes;
  const std::int64_t value_dim = given_value_dim != 0 ? given_value_dim : head_dim;
  return {.q = tensor(dtype, {batch, q_heads, q_length, head_dim}, normal()),
          .k = tensor(dtype, {batch, kv_heads, kv_length, head_dim}, normal()),
          .v = tensor(dtype, {batch, kv_heads, kv_length, value_dim}, normal()),
          .out = arena_.place(dtype, {batch, q_heads, q_length, value_dim}),
          .lse = arena_.place(f32, {batch, q_heads, q_length})};
}

Attend Trial::mean_attend(const Sizes& sizes, const Values& values) {
  const Attend attend = random_attend(sizes);
  arena_.fill(attend.q, constant(0));
  arena_.fill(attend.k, constant(1));
  arena_.fill(attend.v, values);
  return attend;
}

template <class Operation>
Recording Trial::record_operation(const Operation& operation) {
  const Prepared prepared = device_.prepare(operation);
  const std::uint64_t offset = arena_.reserve(prepared.scratch_bytes());
  scratch_.push_back({static_cast<std::int64_t>(offset),
                      static_cast<std::int64_t>(offset + prepared.scratch_bytes())});
  Recording recording = device_.create_recording();
  recording.record(prepared.bind(operation, arena_.buffer(), offset));
  return recording;
}

Attend Trial::tuned(Attend attend) const {
  attend.tuning.kernel = kernel_;
  if (is_cpu(device_.info())) attend.tuning.tunables = nullptr;  // They shape a GPU's kernels.
  return attend;
}

Recording Trial::record(Attend attend) {
  has_attended_ = true;
  return record_operation(tuned(attend));
}

void Trial::execute(Recording& recording, const foveal_operation* operation) {
  const core::Operation mirrored = arena_.mirrored(operation);
  const std::vector<const core::Tensor*> tensors = core::tensors_of(mirrored);
  std::array<std::byte, 4> junk{};
  junk.fill(std::byte{0xff});
  for (const core::Tensor* tensor : tensors) {
    if (*tensor && tensor->access == core::Access::write && !tensor->works_in_place)
      core::copy_elements({.host = junk.data(), .dtype = tensor->dtype}, *tensor);
  }
  std::vector<std::byte> expected = arena_.bytes();
  arena_.upload();
  recording.run();
  arena_.download();
  if (witness_) witness_(mirrored, expected);

  for (const core::Tensor* tensor : tensors) {
    if (!*tensor || tensor->access == core::Access::read) continue;
    core::Tensor allowed = *tensor;
    allowed.host = expected.data();
    core::copy_elements(*tensor, allowed);
  }
  for (const auto [begin, end] : scratch_) {
    std::copy(arena_.bytes().begin() + begin, arena_.bytes().begin() + end,
              expected.begin() + begin);
  }
  expect_only_changes_in(expected);
}

void Trial::expect_only_changes_in(const std::vector<std::byte>& expected) {
  if (expected == arena_.bytes()) return;
  const auto changed = std::ranges::mismatch(expected, arena_.bytes()).in1;
  throw Failure(
      core::format("byte {}, outside the outputs, was changed", changed - expected.begin()));
}

void Trial::execute(Recording& recording, Attend attend) {
  attend = tuned(attend);
  // A packed output may keep what it held, so it is not spoilt with the others.
  arena_.fill(attend.out, constant(std::numeric_limits<double>::quiet_NaN()));
  execute(recording, detail::header(attend));
}

void Trial::execute(Append append) {
  Recording recording = record_operation(append);
  execute(recording, detail::header(append));
}

void Trial::expect_tolerable(const RowError& error, const Index& row) {
  const auto [values, lse] = error;
  if (values > tolerance_ || lse > tolerance_) {
    throw Failure(core::format(
        "row [{}, {}, {}] is off by {:.3g} and its log-sum-exp by {:.3g}; the tolerance is {}",
        row[0], row[1], row[2], values, lse, tolerance_));
  }
  worst_error_ = std::max(worst_error_, values / tolerance_);
}

void Trial::compare(Attend attend, const Accuracy& accuracy) {
  const auto mirrored = std::get<core::Attend>(arena_.mirrored(detail::header(attend)));
  tolerance_ = accuracy.tolerance != 0 ? accuracy.tolerance : reference::tolerance(mirrored);
  reference::Attention expected(mirrored);
  for (std::int64_t sequence = 0; sequence < mirrored.batch.size; ++sequence) {
    core::for_each_row({1, mirrored.q_heads(), mirrored.batch.rows_of(sequence), 1},
                       [&](Index row) {
                         row[core::sequence_axis] = sequence;
                         expect_tolerable(row_error(expected, row, accuracy.value_scale), row);
                       });
  }
}

void Trial::run(Attend attend, const Accuracy& accuracy) {
  Recording recording = record(attend);
  execute(recording, attend);
  compare(attend, accuracy);
}

void Trial::replay(Recording& recording, const Attend& attend, std::uint32_t faults) {
  arena_.fill(attend.status, constant(0));
  execute(recording, attend);
  const double found = arena_.at(attend.status, {});
  expect(found == faults, core::format("the status is {}, but must be {}", found, faults));
  if (faults == 0) compare(attend);
}

void Trial::run(SummarizeMask summarize) {
  Recording recording = record_operation(summarize);
  execute(recording, detail::header(summarize));
  const auto mirrored = std::get<core::SummarizeMask>(arena_.mirrored(detail::header(summarize)));
  tolerance_ = 0;
  expect_values(summarize.summary, [&](const Index& word) {
    return static_cast<std::int32_t>(reference::summary_word(mirrored, word));
  });
}

void Trial::run(Merge merge) {
  Recording recording = record_operation(merge);
  execute(recording, detail::header(merge));
  const auto mirrored = std::get<core::Merge>(arena_.mirrored(detail::header(merge)));
  tolerance_ = reference::tolerance(mirrored);
  core::for_each_row(mirrored.out.shape,
                     [&](const Index& row) { expect_tolerable(row_error(mirrored, row), row); });
}

template <class Operation>
void Trial::run_append(Operation operation) {
  Recording recording = record_operation(operation);
  std::vector<std::byte> expected = arena_.bytes();
  execute(recording, detail::header(operation));
  const auto after = std::get<core::Append>(arena_.mirrored(detail::header(operation)));
  core::Append before = after;
  for (core::Tensor* tensor : core::Append::tensors(before)) {
    if (*tensor) tensor->host = expected.data();
  }
  compare_append(before, after);
  expect_only_changes_in(expected);
  tolerance_ = reference::tolerance_of((after.k ? after.cache.k : after.q_out).dtype);
}

void Trial::run(Append append) { run_append(append); }
void Trial::run(NormRotary norm_rotary) { run_append(norm_rotary); }

void Trial::run(CopyRows copy, std::uint32_t faults) {
  Recording recording = record_operation(copy);
  const bool has_status = copy.status.dtype != FOVEAL_DTYPE_NONE;
  if (has_status) arena_.fill(copy.status, constant(0));
  std::vector<std::byte> before = arena_.bytes();
  std::vector<std::byte> expected = before;
  const auto in = [&](std::vector<std::byte>& bytes) {
    auto call = std::get<core::CopyRows>(arena_.mirrored(detail::header(copy)));
    for (core::Tensor* tensor : core::CopyRows::tensors(call))
      tensor->host = *tensor ? bytes.data() : nullptr;
    return call;
  };
  reference::copy_rows(in(before), in(expected).destination());
  if (has_status) core::write_at(in(expected).status.host_address({}), faults);
  execute(recording, detail::header(copy));
  for (const auto [begin, end] : scratch_)
    std::copy(arena_.bytes().begin() + begin, arena_.bytes().begin() + end,
              expected.begin() + begin);
  expect(expected == arena_.bytes(), "the rows or the status are not as the moves say");
}

void Trial::execute(Pool pool) {
  Recording recording = record_operation(pool);
  execute(recording, detail::header(pool));
}

void Trial::execute(Select select) {
  select.tuning.kernel = kernel_;
  Recording recording = record_operation(select);
  execute(recording, detail::header(select));
}

void Trial::run(Pool pool) {
  std::vector<std::byte> held = arena_.bytes();
  execute(pool);
  const auto after = std::get<core::Pool>(arena_.mirrored(detail::header(pool)));
  core::Pool before = after;
  before.out.host = held.data();
  compare_pool(before, after);
}

template <class Operation>
void Trial::run_selection(Operation operation, Ties ties) {
  operation.tuning.kernel = kernel_;
  Recording recording = record_operation(operation);
  execute(recording, detail::header(operation));
  const auto mirrored = std::get<core::Select>(arena_.mirrored(detail::header(operation)));
  core::for_each_row({mirrored.batch.size, 1, mirrored.batch.tokens, 1}, [&](const Index& row) {
    compare_query(mirrored, row[core::sequence_axis], row[core::token_axis], ties);
  });
}

void Trial::run(Score score) { run_selection(score, Ties::within_error); }
void Trial::run(TopK top_k) { run_selection(top_k, Ties::exact); }
void Trial::run(Select select, Ties ties) { run_selection(select, ties); }

void Trial::expect_values(const Tensor& tensor, const Values& expected) {
  Index shape{1, 1, 1, 1};
  std::copy_n(std::begin(tensor.shape), tensor.rank, shape.begin());
  core::for_each_row(shape, [&](Index index) {
    for (; index.back() < shape.back(); ++index.back()) {
      const double wanted = expected(index);
      const double found = arena_.at(tensor, index);
      if (found == wanted ||
          (std::isfinite(wanted) &&
           std::abs(found - wanted) <= tolerance_ * std::max(std::abs(wanted), 1e-3)))
        continue;
      throw Failure(core::format("element [{}] is {}, but must be {}", core::join(index, ", "),
                                 found, wanted));
    }
  });
}

void Trial::expect(bool holds, const std::string& what) {
  if (!holds) throw Failure(what);
}

}  // namespace foveal::check
