// A task is a run of tokens, with all their heads of q, k and v. A token with a bad number goes
// nowhere.
#include <algorithm>
#include <numeric>
#include <optional>
#include <vector>

#include "core/hadamard.hpp"
#include "cpu/cache_reader.hpp"
#include "cpu/cache_writer.hpp"
#include "cpu/norm_rotary.hpp"
#include "cpu/plain_quants.hpp"
#include "cpu/steps.hpp"

namespace foveal::cpu {
namespace {

using core::head_axis;

constexpr std::int64_t task_tokens = 8;

std::int64_t tokens_of(const core::Append& call) {
  return call.batch.tokens * (call.batch.is_packed() ? 1 : call.batch.size);
}

struct NewToken {
  std::int64_t sequence;
  std::int64_t index;  // In the tensors.
  TokenSpan span;      // Of its sequence.
};

struct Destination {
  Slot slot;
  core::Rotary::Position rotary_position;
};

class TokenWriter {
 public:
  TokenWriter(const core::Append& call, Executor& executor)
      : call_(call),
        executor_(executor),
        simd_(executor.simd()),
        q_norm_(simd_, call.q_norm),
        k_norm_(simd_, call.k_norm) {}

  void write(const NewToken& token) {
    const std::optional<Destination> destination = place(token);
    if (!destination) return;
    const Rotation rotation(simd_, call_.rotary, destination->rotary_position);
    const core::Cache& cache = call_.cache;
    for (std::int64_t head = 0; call_.q && head < call_.q.shape[head_axis]; ++head) {
      const core::Axes index{token.sequence, head, token.index, 0};
      const std::span<float> row = transformed(call_.q, index, q_norm_, rotation);
      apply_terms(row, call_.q, call_.terms.q, head);
      store_row(simd_, row.data(), call_.q_out, index);
    }
    for (std::int64_t head = 0; call_.k && head < call_.k.shape[head_axis]; ++head) {
      const core::Axes index{token.sequence, head, token.index, 0};
      const core::Axes slot{destination->slot.sequence, head, destination->slot.token, 0};
      const std::span<float> key = transformed(call_.k, index, k_norm_, rotation);
      apply_terms(key, call_.k, call_.terms.k, head);
      store(key, cache.k, cache.k_scales, slot);
      if (!call_.v) continue;
      const std::span<float> value = loaded(call_.v, index);
      apply_terms(value, call_.v, call_.terms.v, head);
      store(value, cache.v, cache.v_scales, slot);
    }
  }

  void write_padding(const NewToken& token) const {
    for (std::int64_t head = 0; call_.q && head < call_.q.shape[head_axis]; ++head)
      store_row(simd_, zero_row.data(), call_.q_out, {token.sequence, head, token.index, 0});
  }

 private:
  [[nodiscard]] std::optional<Destination> place(const NewToken& token) const {
    const std::int64_t rows = token.span.count;
    const core::Tensor& lengths = call_.batch.kv_lengths;
    const std::int64_t keys = lengths ? number_at(lengths, {token.sequence, 0, 0, 0}) : rows;
    if (!executor_.holds(rows >= 0 && rows <= call_.most_sequence_rows(), FOVEAL_FAULT_Q_LENGTH) ||
        !executor_.holds(rows <= keys && keys <= call_.most_keys(), FOVEAL_FAULT_KV_LENGTH))
      return {};
    const std::int64_t position = keys - token.span.end() + token.index;

    // Without positions of its own, a sequence fits the tables as a whole or not at all.
    const core::Rotary& rotary = call_.rotary;
    const core::Rotary::Position rotary_position =
        rotary.position_at({token.sequence, 0, token.index, 0}, position);
    const bool fits = has_position(rotary, rotary_position) &&
                      (rotary.positions || has_position(rotary, keys - 1));
    if (!executor_.holds(fits, FOVEAL_FAULT_ROTARY_POSITION)) return {};

    if (const std::optional<Slot> slot = SlotFinder(call_.cache, token.sequence).find(position))
      return Destination{*slot, rotary_position};
    executor_.holds(false, FOVEAL_FAULT_PAGE);
    return {};
  }

  std::span<float> loaded(const core::Tensor& rows, const core::Axes& index) {
    return call_.has_nibbles && call_.reads_integers() ? load_nibbles(rows, index, row_.data())
                                                       : load_row(simd_, rows, index, row_.data());
  }

  void store(std::span<float> row, const core::Tensor& rows, const core::Tensor& scales,
             const core::Axes& slot) const {
    if (call_.reads_integers()) {
      store_row(simd_, row.data(), rows, slot);
    } else if (call_.writes_integers()) {
      executor_.holds(store_plain_quants(simd_, row, call_.has_nibbles, rows, slot),
                      FOVEAL_FAULT_NOT_FINITE);
    } else {
      store_cached(simd_, row, rows, scales, slot);
    }
  }

  void apply_terms(std::span<float> row, const core::Tensor& rows, const core::Tensor& terms,
                   std::int64_t head) const {
    if (!terms) return;
    FloatRow own;
    load_row(simd_, terms, {0, head * terms.shape[head_axis] / rows.shape[head_axis], 0, 0},
             own.data());
    if (call_.terms.use == core::ChannelTerms::biases) {
      simd_.blend(row, 1, own.data(), 1);
    } else if (&rows == &call_.q) {
      std::ranges::transform(row, own, row.begin(), std::multiplies{});
    } else {
      std::ranges::transform(row, own, row.begin(), [](float x, float scale) {
        return scale != 0 || !std::isfinite(x) ? x / scale : 0;
      });
    }
  }

  std::span<float> transformed(const core::Tensor& rows, const core::Axes& index, const Norm& norm,
                               const Rotation& rotation) {
    const std::span<float> row = loaded(rows, index);
    norm.apply(row);
    rotation.apply(row);
    const bool is_rebased = call_.basis.centers && &rows == &call_.rebased_rows();
    if (is_rebased) apply_center(row, index);
    if (is_rebased || call_.basis.rotates_queries)
      core::hadamard_rotate(row, to_size(call_.basis.rotated_channels));
    return row;
  }

  // Keys lose their centre, and queries note their product with it.
  void apply_center(std::span<float> row, const core::Axes& index) const {
    const core::Tensor& centers = call_.basis.centers;
    const core::Tensor& product_offsets = call_.basis.product_offsets;
    const std::int64_t head =
        index[head_axis] * centers.shape[head_axis] / call_.rebased_rows().shape[head_axis];
    FloatRow center;
    load_row(simd_, centers, {index[core::sequence_axis], head, 0, 0}, center.data());
    if (call_.k) simd_.blend(row, 1, center.data(), -1);
    if (product_offsets)
      write_at(product_offsets.host_address(index),
               std::inner_product(row.begin(), row.end(), center.begin(), 0.0F));
  }

  const core::Append& call_;
  Executor& executor_;
  const Simd& simd_;
  Norm q_norm_, k_norm_;
  FloatRow row_;
};

class AppendStep final : public Step {
 public:
  explicit AppendStep(const core::Append& call)
      : call_(call), packed_spans_(call.batch.is_packed() ? to_size(call.batch.size) : 0) {}

  void run(Executor& executor) override {
    const core::Batch& batch = call_.batch;
    if (batch.size == 0) return;
    if (batch.is_packed())
      read_packed_spans(executor, batch, call_.most_sequence_rows(), packed_spans_);
    const std::int64_t tokens = tokens_of(call_);
    std::int64_t token_elements = 0;
    for (const core::Tensor* rows : {&call_.q, &call_.k, &call_.v})
      token_elements += rows->shape[head_axis] * rows->shape[core::channel_axis];
    executor.for_each(core::divide_up(tokens, task_tokens),
                      element_cost * static_cast<double>(tokens * token_elements),
                      [&](std::int64_t task, Workspace& /*own*/) {
                        write_tokens(executor, task * task_tokens,
                                     std::min((task + 1) * task_tokens, tokens));
                      });
  }

 private:
  void write_tokens(Executor& executor, std::int64_t begin, std::int64_t end) const {
    TokenWriter writer(call_, executor);
    for (std::int64_t number = begin; number < end; ++number) {
      if (call_.batch.is_packed()) {
        const auto span = std::ranges::upper_bound(packed_spans_, number, {}, &TokenSpan::end);
        if (span != packed_spans_.end() && span->first <= number)
          writer.write({span - packed_spans_.begin(), number, *span});
        continue;
      }
      const NewToken token = padded_token(number);
      if (token.span.count >= 0 && token.index >= token.span.count) {
        writer.write_padding(token);
      } else {
        writer.write(token);
      }
    }
  }

  [[nodiscard]] NewToken padded_token(std::int64_t number) const {
    const core::Batch& batch = call_.batch;
    const std::int64_t sequence = number / batch.tokens;
    return {sequence,
            number % batch.tokens,
            {0, batch.q_lengths ? number_at(batch.q_lengths, {sequence, 0, 0, 0}) : batch.tokens}};
  }

  const core::Append& call_;
  std::vector<TokenSpan> packed_spans_;
};

}  // namespace

core::Explanation explain(const core::Append& call) {
  return {{pass_of("append", "a run of tokens for each task",
                   core::divide_up(tokens_of(call), task_tokens))}};
}

std::unique_ptr<Step> make_step(const core::Append& call, const Resources& /*resources*/) {
  return std::make_unique<AppendStep>(call);
}

}  // namespace foveal::cpu
