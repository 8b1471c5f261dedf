// Qwen's sparse attention with caches and lengths of its own. docs/reference/top-k.md is the
// manual.
#pragma once

#include <array>
#include <foveal/foveal.hpp>
#include <string>
#include <utility>
#include <vector>

namespace foveal {

struct QwenSparseOptions {
  std::int64_t batch = 1;
  std::int64_t kv_heads = 2;
  std::int64_t capacity = 0;
  std::int64_t head_dim = 256;
  std::int64_t index_head_dim = 128;
  std::int64_t budget = 2048;
  std::int64_t block_size = 4;
  bool fill_budget = false;
  foveal_dtype dtype = FOVEAL_DTYPE_F16;        // Of K and V: any format that can be appended to.
  foveal_dtype index_dtype = FOVEAL_DTYPE_F32;  // Of the indexer's raw keys, which are all kept.
};

// In a step, leave out what the options and the caches give: the layer fills that in. A call that
// throws leaves the lengths and their keys as they were. Either all steps since the layer was last
// empty have rotary positions, or none has.
class QwenSparseLayer {
 public:
  QwenSparseLayer(Device device, const QwenSparseOptions& options) : device_(std::move(device)) {
    require(options.capacity > 0 && options.budget > 0 && options.block_size > 0,
            "capacity, budget and block_size must be positive");
    describe_caches(options);
    for (const auto member : kept_members) {
      Tensor& cached = own_.*member;
      if (cached.dtype != FOVEAL_DTYPE_NONE) cached.buffer = allocate(cached).handle();
    }
    position_cache_ = tensor(FOVEAL_DTYPE_I32, {3, options.batch, options.capacity});
    position_cache_.buffer = allocate(position_cache_).handle();
    lengths_.resize(static_cast<std::size_t>(options.batch));
  }
  QwenSparseLayer(QwenSparseLayer&&) = default;
  QwenSparseLayer& operator=(QwenSparseLayer&&) = default;

  [[nodiscard]] std::int64_t capacity() const { return own_.k_cache.shape[2]; }
  [[nodiscard]] const std::vector<std::int32_t>& lengths() const { return lengths_; }

  // Runs like Device::run. `new_lengths` has the real tokens of each sequence, if some are padding.
  void step(const QwenSparse& given, const std::vector<std::int32_t>& new_lengths = {}) {
    QwenSparse call = completed(given);
    const std::int64_t tokens = given.q.rank == 4 ? given.q.shape[2] : 0;
    std::vector<std::int32_t> totals = lengths_after(tokens, new_lengths, has_positions(given));
    // No more slots than are filled, which plans the work best.
    for (Tensor* cached : {&call.k_cache, &call.v_cache, &call.k_scales, &call.v_scales})
      cached->shape[2] = std::ranges::max(totals);
    call.kv_lengths = per_sequence(totals);
    if (!new_lengths.empty()) call.q_lengths = per_sequence(new_lengths);
    device_.run(call);
    lengths_ = std::move(totals);
    has_positions_ = has_positions(given);
  }

  // A step on tensors in buffers, for any length: record it once, and `advance` before each run.
  [[nodiscard]] Binding bind(const QwenSparse& given) const {
    const Tensor& table = given.rotary.cos;
    require(
        table.dtype == FOVEAL_DTYPE_NONE || has_positions(given) || table.shape[0] >= capacity(),
        "to be replayed, the rotary tables need a row for each of the " +
            std::to_string(capacity()) + " slots");
    const QwenSparse call = completed(given);
    const Prepared prepared = device_.prepare(call);
    return prepared.bind(call, device_.create_buffer(prepared.scratch_bytes()));
  }

  // Counts the new tokens of every sequence, and gives the device the totals. The last run has to
  // be over. `with_positions` says whether the recorded step has rotary positions.
  void advance(std::int64_t tokens, bool with_positions = false) {
    std::vector<std::int32_t> totals = lengths_after(tokens, {}, with_positions);
    detail::check(foveal_write_buffer(own_.kv_lengths.buffer, 0, totals.data(),
                                      totals.size() * sizeof(std::int32_t)));
    lengths_ = std::move(totals);
    has_positions_ = with_positions;
  }

  // Rolls back, to any length.
  void truncate(const std::vector<std::int32_t>& lengths) {
    check_each("lengths", lengths, [&](std::size_t sequence) { return lengths_[sequence]; });
    lengths_ = lengths;
  }

 private:
  static constexpr std::array kept_members{
      &QwenSparse::k_cache,    &QwenSparse::v_cache,         &QwenSparse::k_scales,
      &QwenSparse::v_scales,   &QwenSparse::raw_index_cache, &QwenSparse::pooled_index_cache,
      &QwenSparse::kv_lengths, &QwenSparse::key_centers};

  static void require(bool holds, const std::string& message) {
    if (!holds) throw Error(FOVEAL_ERROR_INVALID_ARGUMENT, "Qwen sparse attention: " + message);
  }

  static bool has_positions(const QwenSparse& step) {
    return step.rotary.positions.dtype != FOVEAL_DTYPE_NONE;
  }

  static Tensor per_sequence(const std::vector<std::int32_t>& numbers) {
    return tensor(numbers.data(), {std::ssize(numbers)});
  }

  void describe_caches(const QwenSparseOptions& options) {
    const auto rows = [&](foveal_dtype dtype, std::int64_t length, std::int64_t channels) {
      return tensor(dtype, {options.batch, options.kv_heads, length, channels});
    };
    const auto index_keys = [&](foveal_dtype dtype, std::int64_t length) {
      return tensor(dtype, {options.batch, length, options.index_head_dim});
    };
    const Format& format = format_of(options.dtype);
    own_.k_cache = own_.v_cache =
        rows(options.dtype, options.capacity, row_elements(format, options.head_dim));
    if (const std::int64_t scales = row_scales(format, options.head_dim))
      own_.k_scales = own_.v_scales = rows(FOVEAL_DTYPE_F16, options.capacity, scales);
    if (format.scales != FOVEAL_SCALES_NONE)
      own_.key_centers =
          tensor(FOVEAL_DTYPE_F32, {options.batch, options.kv_heads, options.head_dim});
    own_.raw_index_cache = index_keys(options.index_dtype, options.capacity);
    own_.pooled_index_cache = index_keys(FOVEAL_DTYPE_F32, options.capacity / options.block_size);
    own_.kv_lengths = tensor(FOVEAL_DTYPE_I32, {options.batch});
    own_.budget = options.budget;
    own_.block_size = options.block_size;
    own_.fill_budget = options.fill_budget;

    // A step without memory has the sizes checked, before any is taken on their word.
    require(options.batch > 0, "batch must be positive");
    QwenSparse example = own_;
    example.q = example.k = example.v = example.out = rows(FOVEAL_DTYPE_F32, 1, options.head_dim);
    example.index_q = rows(FOVEAL_DTYPE_F32, 1, options.index_head_dim);
    example.index_k = index_keys(FOVEAL_DTYPE_F32, 1);
    static_cast<void>(device_.explain(example));
  }

  // Its strides are spelt out, so that a part of it can be viewed.
  const Buffer& allocate(Tensor& cached) {
    std::int64_t elements = 1;
    for (std::uint32_t axis = cached.rank; axis-- > 0; elements *= cached.shape[axis])
      cached.strides[axis] = elements;
    const Format& format =
        format_of(cached.dtype == FOVEAL_DTYPE_I32 ? FOVEAL_DTYPE_F32 : cached.dtype);
    const std::int64_t element_bytes = format.block_channels == 1 ? format.block_bytes : 1;
    return buffers_.emplace_back(
        device_.create_buffer(static_cast<std::uint64_t>(elements * element_bytes)));
  }

  [[nodiscard]] QwenSparse completed(QwenSparse call) const {
    bool is_left_out = call.budget == 0 && call.block_size == 0 && !call.fill_budget &&
                       !call.raw_index_ring && call.page_table.dtype == FOVEAL_DTYPE_NONE &&
                       call.q_lengths.dtype == FOVEAL_DTYPE_NONE &&
                       call.position_cache.dtype == FOVEAL_DTYPE_NONE;
    for (const auto member : kept_members)
      is_left_out =
          std::exchange(call.*member, own_.*member).dtype == FOVEAL_DTYPE_NONE && is_left_out;
    require(is_left_out, "the caches, the lengths and the budget are the layer's to fill in");
    if (has_positions(call)) call.position_cache = position_cache_;
    call.budget = own_.budget;
    call.block_size = own_.block_size;
    call.fill_budget = own_.fill_budget;
    return call;
  }

  template <class Most>
  void check_each(const std::string& name, const std::vector<std::int32_t>& numbers,
                  Most most) const {
    require(numbers.size() == lengths_.size(), name + " has " + std::to_string(numbers.size()) +
                                                   " sequences, but the layer has a batch of " +
                                                   std::to_string(lengths_.size()));
    for (std::size_t sequence = 0; sequence < numbers.size(); ++sequence) {
      require(numbers[sequence] >= 0 && numbers[sequence] <= most(sequence),
              name + "[" + std::to_string(sequence) + "] is " + std::to_string(numbers[sequence]) +
                  ", outside the range 0 to " + std::to_string(most(sequence)));
    }
  }

  [[nodiscard]] std::vector<std::int32_t> lengths_after(
      std::int64_t tokens, const std::vector<std::int32_t>& new_lengths,
      bool with_positions) const {
    require(tokens >= 0, "the number of tokens is negative");
    require(with_positions == has_positions_ || std::ranges::max(lengths_) == 0,
            std::string("the steps so far had ") + (has_positions_ ? "" : "no ") +
                "positions, and this one has to be like them");
    if (!new_lengths.empty())
      check_each("new_lengths", new_lengths, [&](std::size_t) { return tokens; });
    std::vector<std::int32_t> totals = lengths_;
    for (std::size_t sequence = 0; sequence < totals.size(); ++sequence) {
      const std::int64_t count = new_lengths.empty() ? tokens : new_lengths[sequence];
      require(count <= capacity() - totals[sequence],
              "sequence " + std::to_string(sequence) + " has " + std::to_string(totals[sequence]) +
                  " keys, and " + std::to_string(count) + " more would pass the capacity of " +
                  std::to_string(capacity()));
      totals[sequence] += static_cast<std::int32_t>(count);
    }
    return totals;
  }

  Device device_;
  QwenSparse own_{};  // What the layer fills in.
  Tensor position_cache_{};
  std::vector<Buffer> buffers_;
  std::vector<std::int32_t> lengths_;
  bool has_positions_ = false;
};

}  // namespace foveal
