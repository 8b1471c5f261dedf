// Two generate loops over a ring. Queries are 0, so a step gives the mean of the last values.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>

#include "support.hpp"

namespace foveal::tests {

struct Decoding {
  static constexpr int head_dim = 8;
  static constexpr int window = 16;
  using Row = std::array<float, head_dim>;

  static float value_at(int position, int first) {
    return static_cast<float>(first + position % 61);
  }
  static float mean_up_to(int position, int first) {
    const int count = std::min(position + 1, window);
    float sum = 0;
    for (int back = 0; back < count; ++back) sum += value_at(position - back, first);
    return sum / static_cast<float>(count);
  }
  static Row row_of(float value) {
    Row row{};
    row.fill(value);
    return row;
  }
};

class CachedDecoder : public Decoding {
 public:
  explicit CachedDecoder(const Device& device)
      : cache_(device, {.batch = 1,
                        .kv_heads = 1,
                        .capacity = window,
                        .head_dim = head_dim,
                        .dtype = check::f32,
                        .window = window}) {}

  float step(float value) {
    const Shape shape{1, 1, 1, head_dim};
    const Row zeros{};
    const Row values = row_of(value);
    Row out{};
    cache_.append({.k = tensor(values.data(), shape), .v = tensor(values.data(), shape)});
    cache_.attend({.q = tensor(zeros.data(), shape), .out = tensor(out.data(), shape)});
    return out.back();
  }

 private:
  KVCache cache_;
};

// One recording of append and attend, which is run again for each token.
class ReplayedDecoder : public Decoding {
 public:
  explicit ReplayedDecoder(const Device& device)
      : inputs_(device.create_buffer(sizeof(Inputs))),
        k_(device.create_buffer(window * sizeof(Row))),
        v_(device.create_buffer(window * sizeof(Row))),
        out_(device.create_buffer(sizeof(Row))),
        recording_(device.create_recording()) {
    const Shape row{1, 1, 1, head_dim};
    const Tensor values = inputs_.tensor(check::f32, row, offsetof(Inputs, values));
    const Append append{
        .k = values,
        .v = values,
        .k_cache = k_.tensor(check::f32, {1, 1, window, head_dim}),
        .v_cache = v_.tensor(check::f32, {1, 1, window, head_dim}),
        .kv_lengths = inputs_.tensor(FOVEAL_DTYPE_I32, {1}, offsetof(Inputs, length)),
        .ring = true};
    const Attend attend{.q = inputs_.tensor(check::f32, row, offsetof(Inputs, zeros)),
                        .k = append.k_cache,
                        .v = append.v_cache,
                        .out = out_.tensor(check::f32, row),
                        .causal = true,
                        .window = window,
                        .kv_lengths = append.kv_lengths,
                        .ring = true};
    const Prepared prepared = device.prepare(attend);
    recording_.record(device.prepare(append).bind(append));
    recording_.record(prepared.bind(attend, device.create_buffer(prepared.scratch_bytes())));
  }

  float step(float value) {
    const Inputs inputs{.values = row_of(value), .length = ++length_};
    inputs_.write(&inputs, sizeof inputs);
    recording_.run();
    Row out{};
    out_.read(out.data(), sizeof out);
    return out.back();
  }

 private:
  struct Inputs {
    Row zeros, values;
    std::int32_t length;
  };

  Buffer inputs_, k_, v_, out_;
  Recording recording_;
  std::int32_t length_ = 0;
};

// Takes the steps from `begin` up to `end`, and gives the number of wrong results.
template <class Decoder>
int wrong_steps(Decoder& decoder, int begin, int end, int first_value = 1) {
  int wrong = 0;
  for (int position = begin; position < end; ++position) {
    const float mean = Decoding::mean_up_to(position, first_value);
    const float found = decoder.step(Decoding::value_at(position, first_value));
    wrong += std::abs(found - mean) < 1e-4F * mean ? 0 : 1;
  }
  return wrong;
}

}  // namespace foveal::tests
