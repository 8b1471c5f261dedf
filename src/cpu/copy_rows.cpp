// A task is a run of the moves' rows. All go to the scratch first, and from there to their slots.
#include <algorithm>
#include <optional>

#include "cpu/cache_reader.hpp"
#include "cpu/rows.hpp"
#include "cpu/steps.hpp"

namespace foveal::cpu {
namespace {

constexpr std::int64_t copied_rows_per_task = 16;

std::int64_t copy_tasks(const core::CopyRows& call) {
  return core::divide_up(call.move_count() * call.rows, copied_rows_per_task);
}

class CopyStep final : public Step {
 public:
  CopyStep(const core::CopyRows& call, const Resources& resources)
      : call_(call), scratch_(std::as_writable_bytes(resources.scratch)) {}

  void run(Executor& executor) override {
    const std::int64_t rows = call_.move_count() * call_.rows;
    for (const bool scatters : {false, true}) {
      executor.for_each(copy_tasks(call_), static_cast<double>(scratch_.size()),
                        [&](std::int64_t task, Workspace& /*own*/) {
                          for (std::int64_t row = task * copied_rows_per_task;
                               row < std::min((task + 1) * copied_rows_per_task, rows); ++row)
                            copy_row(executor, row, scatters);
                        });
    }
  }

 private:
  [[nodiscard]] std::optional<Slot> find_slot(Executor& executor, std::int64_t row,
                                              bool scatters) const {
    const auto number = [&](std::int64_t column) {
      return number_at(call_.moves, {row / call_.rows, 0, 0, column});
    };
    const core::Cache& cache = scatters ? call_.destination() : call_.source;
    const std::int64_t sequence = number(scatters ? 2 : 0);
    const std::int64_t start = number(scatters ? 3 : 1);
    if (number(0) == -1 || !executor.holds(call_.fits(cache, sequence, start), FOVEAL_FAULT_MOVE))
      return {};
    const std::optional<Slot> slot = SlotFinder(cache, sequence).find(start + row % call_.rows);
    executor.holds(slot.has_value(), FOVEAL_FAULT_PAGE);
    return slot;
  }

  // A row's share of the scratch says whether its source exists, and then has all its parts.
  void copy_row(Executor& executor, std::int64_t row, bool scatters) const {
    std::byte* staged = &scratch_[to_size(row) * (call_.scratch_bytes() /
                                                  to_size(call_.move_count() * call_.rows))];
    const std::optional<Slot> slot = find_slot(executor, row, scatters);
    if (!scatters) write_at(staged, slot.has_value());
    if (!slot || !read_at<bool>(staged++)) return;
    for (const auto part : core::CopyRows::parts) {
      const core::Tensor& whole = (scatters ? call_.destination() : call_.source).*part;
      if (!whole) continue;
      const core::Axes shape{1, whole.shape[core::head_axis], 1, whole.shape.back()};
      const core::Tensor cached{.host = whole.host_address({slot->sequence, 0, slot->token, 0}),
                                .dtype = whole.dtype,
                                .shape = shape,
                                .strides = whole.strides};
      const core::Tensor kept{.host = staged,
                              .dtype = whole.dtype,
                              .shape = shape,
                              .strides = core::dense_strides(shape)};
      core::copy_elements(scatters ? kept : cached, scatters ? cached : kept);
      staged += kept.span().end;
    }
  }

  const core::CopyRows& call_;
  std::span<std::byte> scratch_;
};

}  // namespace

core::Explanation explain(const core::CopyRows& call) {
  return {
      .steps = {pass_of("gather_rows", "all rows are read before any is written", copy_tasks(call)),
                pass_of("scatter_rows", "they go from the scratch to their slots",
                        copy_tasks(call))},
      .scratch_bytes = call.scratch_bytes()};
}

std::unique_ptr<Step> make_step(const core::CopyRows& call, const Resources& resources) {
  return std::make_unique<CopyStep>(call, resources);
}

}  // namespace foveal::cpu
