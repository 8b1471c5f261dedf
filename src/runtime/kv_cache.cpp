#include "runtime/kv_cache.hpp"

#include <algorithm>
#include <utility>

#include "core/error.hpp"
#include "core/limits.hpp"
#include "core/quantized_rows.hpp"
#include "runtime/run.hpp"

namespace foveal::runtime {
namespace {

using core::require;

bool is_given(const foveal_tensor& tensor) { return tensor.dtype != FOVEAL_DTYPE_NONE; }

foveal_tensor host_view(const std::vector<std::int32_t>& numbers) {
  return {
      .host = numbers.data(), .dtype = FOVEAL_DTYPE_I32, .rank = 1, .shape = {std::ssize(numbers)}};
}

foveal_kv_cache_options with_defaults(foveal_kv_cache_options options) {
  if (options.value_dim == 0) options.value_dim = options.head_dim;
  if (options.dtype == FOVEAL_DTYPE_NONE) options.dtype = FOVEAL_DTYPE_F16;
  if (options.value_dtype == FOVEAL_DTYPE_NONE) options.value_dtype = options.dtype;
  core::check_range("batch", options.batch, 1, core::max_length);
  core::check_range("kv_heads", options.kv_heads, 1, core::max_heads);
  core::check_range("capacity", options.capacity, 1, core::max_length);
  core::check_range("head_dim", options.head_dim, 1, core::max_head_dim);
  core::check_range("value_dim", options.value_dim, 1, core::max_head_dim);
  core::check_range("window", options.window, 0, options.capacity);
  for (const auto& [dtype, channels] :
       {std::pair(options.dtype, options.head_dim), {options.value_dtype, options.value_dim}}) {
    const core::CacheFormat& format = core::cache_format(dtype);
    require(format.can_append, "the cache is {}, which Foveal reads but does not write",
            format.name);
    // It has to be a tensor that a call could take.
    const foveal_tensor rows{.dtype = dtype,
                             .rank = 4,
                             .shape = {options.batch, options.kv_heads, options.capacity,
                                       format.row_elements(channels)}};
    core::Argument("the cache", rows, core::forms::rows).required();
  }
  return options;
}

void check_left_to_the_cache(std::initializer_list<const foveal_tensor*> tensors, bool ring) {
  require(
      !ring && std::ranges::none_of(tensors, [](const auto* tensor) { return is_given(*tensor); }),
      "the cache's tensors, kv_lengths and ring are the cache's to fill in");
}

// Otherwise a query's result does not depend on how many others there are.
bool places_queries(const foveal_attend& call, const foveal_rotary& rotary) {
  return call.causal || call.two_sided_window.enabled || is_given(call.alibi_slopes) ||
         is_given(call.blocks.row_offsets) || is_given(rotary.cos);
}

// Dense, in a buffer that lasts as long as `leases`.
core::Tensor room_for(const char* name, foveal_dtype dtype, const core::Axes& shape,
                      core::Device& device, std::vector<core::LeasedBuffer>& leases) {
  core::Tensor room{.name = name,
                    .access = core::Access::write,
                    .dtype = dtype,
                    .shape = shape,
                    .strides = core::dense_strides(shape)};
  room.buffer = *leases.emplace_back(device.lease_buffer(core::staged_bytes(room)));
  return room;
}

}  // namespace

KVCache::KVCache(std::shared_ptr<core::Device> device, const foveal_kv_cache_options& options)
    : device_(std::move(device)), options_(with_defaults(options)) {
  const auto store = [&](foveal_dtype dtype, std::int64_t elements) {
    return elements == 0 ? Store()
                         : Store(*device_, dtype,
                                 {options_.batch, options_.kv_heads, options_.capacity, elements});
  };
  const core::CacheFormat& keys = core::cache_format(options_.dtype);
  const core::CacheFormat& values = core::cache_format(options_.value_dtype);
  stores_ = {store(keys.dtype, keys.row_elements(options_.head_dim)),
             store(values.dtype, values.row_elements(options_.value_dim)),
             store(FOVEAL_DTYPE_F16, keys.row_scales(options_.head_dim)),
             store(FOVEAL_DTYPE_F16, values.row_scales(options_.value_dim))};
  stale_keys_.resize(static_cast<std::size_t>(options_.batch));
  sequences_.lengths = sequences_.oldest = stale_keys_;
  if (keys.is_quantized())
    sequences_.basis = KeyBasis(keys, options_.batch, options_.kv_heads, options_.head_dim);
}

core::Cache KVCache::tensors() const {
  const auto& [k, v, k_scales, v_scales] = stores_;
  return {k.tensor(), v.tensor(), k_scales.tensor(), v_scales.tensor(), {}, is_ring()};
}

void KVCache::check_count(std::size_t count, const char* name) const {
  require(count == sequences_.lengths.size(),
          "{} has {} sequences, but the cache has a batch of {}", name, count,
          sequences_.lengths.size());
}

core::Batch KVCache::read_host_batch(const char* name, const foveal_tensor& rows,
                                     const foveal_tensor& q_lengths,
                                     const foveal_tensor& q_starts) const {
  const core::Tensor read = core::Argument(name, rows, core::row_form(q_starts)).required();
  core::check_row_limits(read);
  core::Batch batch = core::read_batch(read, q_lengths, q_starts);
  require(batch.is_on_host(), "a KVCache needs q_lengths and q_starts in host memory");
  check_count(static_cast<std::size_t>(batch.size), name);
  return batch;
}

// The new rows of each sequence, which have to fit.
std::vector<std::int32_t> KVCache::counts_of(const core::Batch& batch) const {
  const std::int64_t most_keys = is_ring() ? core::max_length : options_.capacity;
  const auto check_fits_ring = [&](std::int64_t tokens) {
    const std::int64_t most = options_.capacity - options_.window + 1;
    require(!is_ring() || tokens <= most,
            "a ring of {} slots with a window of {} takes {} tokens at a time, not {}",
            options_.capacity, options_.window, most, tokens);
  };
  if (!batch.is_packed()) check_fits_ring(batch.tokens);
  std::vector<std::int32_t> counts(lengths().size());
  for (std::size_t sequence = 0; sequence < counts.size(); ++sequence) {
    const std::int64_t count = batch.lengths_of(static_cast<std::int64_t>(sequence)).q_length;
    require(lengths()[sequence] + count <= most_keys,
            "sequence {} has {} keys, and {} more would pass the capacity of {}", sequence,
            lengths()[sequence], count, most_keys);
    check_fits_ring(count);
    counts[sequence] = static_cast<std::int32_t>(count);
  }
  return counts;
}

void KVCache::append(foveal_append step) {
  check_left_to_the_cache({&step.k_cache, &step.v_cache, &step.k_scales, &step.v_scales,
                           &step.page_table, &step.kv_lengths},
                          step.ring);
  require(step.rotary.positions.buffer == nullptr,
          "a KVCache needs rotary.positions in host memory");
  require(is_given(step.v), "v is missing");
  const core::Batch batch = read_host_batch("k", step.k, step.q_lengths, step.q_starts);
  std::vector<std::int32_t> counts = counts_of(batch);
  std::vector<std::int32_t> totals(counts.size());
  std::ranges::transform(lengths(), counts, totals.begin(), std::plus{});

  const std::array parts{&step.k_cache, &step.v_cache, &step.k_scales, &step.v_scales};
  for (std::size_t part = 0; part < parts.size(); ++part)
    *parts.at(part) = stores_.at(part).view({0, options_.capacity});
  step.kv_lengths = host_view(totals);
  step.ring = is_ring();
  auto call = std::get<core::Append>(core::validate(&step.operation));
  KeyBasis moved = basis_after(call);
  call.basis = (moved ? moved : sequences_.basis).change();
  const auto drop_overwritten_keys = [&] {
    for (std::size_t sequence = 0; sequence < totals.size(); ++sequence) {
      sequences_.oldest[sequence] =
          std::max(sequences_.oldest[sequence],
                   totals[sequence] - static_cast<std::int32_t>(options_.capacity));
    }
  };
  run_deferred();
  deferred_ = DeferredAppend::of(call);
  try {
    if (!deferred_) run(*device_, std::move(call));
  } catch (const core::Error& error) {
    if (error.status() == FOVEAL_ERROR_INTERRUPTED) drop_overwritten_keys();
    throw;
  }
  drop_overwritten_keys();
  for (std::size_t sequence = 0; sequence < counts.size(); ++sequence) {
    if (counts[sequence] != 0 && sequences_.basis.is_sampling(sequence, lengths()[sequence]))
      stale_keys_[sequence] = lengths()[sequence];
  }
  if (moved) sequences_.basis = std::move(moved);
  sequences_.lengths = std::move(totals);
  if (!batch.is_packed() && std::ranges::min(counts) == batch.tokens) counts.clear();
  sequences_.last_counts = std::move(counts);
  sequences_.last_tokens = batch.tokens;
}

void KVCache::run_deferred() {
  if (deferred_) run(*device_, deferred_->call());
  deferred_.reset();
}

void KVCache::run_after_deferred(Call& attention) {
  if (!deferred_) {
    run(*device_, attention);
    return;
  }
  AfterAppend both(deferred_->call(), attention);
  run(*device_, both);
  deferred_.reset();
}

void KVCache::bring_up_to_date() {
  run_deferred();
  refresh_first_keys();
}

// It views no more slots than are filled, which plans the splits best, unless a mask was made for
// more. kv_lengths is left to the caller.
void KVCache::describe_to(foveal_attend& call, std::int64_t first_key) {
  check_left_to_the_cache({&call.k, &call.v, &call.k_scales, &call.v_scales, &call.page_table,
                           &call.kv_lengths, &call.kv_starts},
                          call.ring);
  core::KeyRange slots{first_key, is_ring() ? options_.capacity : std::ranges::max(lengths())};
  check_first_key(first_key);
  if (const foveal_tensor& mask = call.mask; mask.rank != 0 && mask.rank <= FOVEAL_MAX_RANK)
    slots.end = first_key +
                std::clamp(mask.shape[mask.rank - 1], slots.size(), options_.capacity - first_key);
  const std::array parts{&call.k, &call.v, &call.k_scales, &call.v_scales};
  for (std::size_t part = 0; part < parts.size(); ++part)
    *parts.at(part) = stores_.at(part).view(slots);
  if (!is_ring()) return;
  require(call.window <= options_.window, "window is {}, but the cache was made for {}",
          call.window, options_.window);
  call.ring = true;
  if (const auto [enabled, left, right] = call.two_sided_window; enabled) {
    require(left != -1 && left < options_.window,
            "window is ({}, {}), but the cache was made for at most {} keys to the left", left,
            right, options_.window - 1);
    return;
  }
  call.causal = true;
  if (call.window == 0) call.window = options_.window;
}

void KVCache::check_window_is_intact(std::size_t sequence, std::int64_t first_query,
                                     core::Window window) const {
  const std::int64_t first_key = window.keys(sequences_.lengths[sequence], first_query).begin;
  require(
      first_key >= sequences_.oldest[sequence],
      "sequence {} would need its keys from {} on, but the ring has overwritten those before {}",
      sequence, first_key, sequences_.oldest[sequence]);
}

// Takes the queries through norm and rotary, and into the basis of the stored keys.
void KVCache::run_attend(const foveal_attend& given, core::Attend attend,
                         const foveal_rms_norm& norm, const foveal_rotary& rotary) {
  core::BasisChange basis = sequences_.basis.change();
  // A softmax alone does not notice that its scores are shifted.
  const bool needs_offsets = basis.centers && (attend.lse || attend.sinks || attend.softcap != 0);
  if (!is_given(norm.weight) && !is_given(rotary.cos) && !is_given(rotary.sin) && !needs_offsets &&
      basis.rotated_channels == 0) {
    SingleCall alone(std::move(attend));
    run_after_deferred(alone);
    return;
  }

  const bool counts_positions = is_given(rotary.cos) && !is_given(rotary.positions);
  require(given.alignment == FOVEAL_ALIGN_TO_LAST_KEY || !counts_positions,
          "with a query offset, rotary needs positions");
  foveal_tensor without_memory{.dtype = given.q.dtype, .rank = given.q.rank};
  std::ranges::copy(given.q.shape, std::begin(without_memory.shape));
  const foveal_norm_rotary rotation{
      .operation = FOVEAL_NORM_ROTARY,
      .x = given.q,
      .out = without_memory,
      .norm = norm,
      .rotary = rotary,
      .kv_lengths = counts_positions ? host_view(lengths()) : foveal_tensor{},
      .q_lengths = given.q_lengths,
      .q_starts = given.q_starts};
  auto first = std::get<core::Append>(core::validate(&rotation.operation));
  std::vector<core::LeasedBuffer> leases;
  core::Axes shape = first.q.shape;
  first.q_out = room_for("the rotated queries",
                         basis.rotated_channels != 0 ? FOVEAL_DTYPE_F32 : first.q.dtype, shape,
                         *device_, leases);
  shape.back() = 1;
  if (needs_offsets)
    basis.product_offsets =
        room_for("the products with the centres", FOVEAL_DTYPE_F32, shape, *device_, leases);
  first.basis = basis;

  attend.q = first.q_out;
  attend.product_offsets = basis.product_offsets;
  attend.q.access = attend.product_offsets.access = core::Access::read;
  SingleCall second(std::move(attend));
  AfterAppend both(std::move(first), second);
  run_after_deferred(both);
}

void KVCache::attend(foveal_attend call, const foveal_rms_norm& norm, const foveal_rotary& rotary,
                     std::int64_t first_key) {
  describe_to(call, first_key);
  std::vector<std::int32_t> viewed_lengths = lengths();
  for (std::int32_t& length : viewed_lengths)
    length = std::max(length - static_cast<std::int32_t>(first_key), 0);
  call.kv_lengths = host_view(viewed_lengths);
  core::Batch batch = read_host_batch("q", call.q, call.q_lengths, call.q_starts);
  const bool may_be_last_step =
      !sequences_.last_counts.empty() && batch.tokens <= sequences_.last_tokens;
  if (!batch.q_lengths && !batch.is_packed() && may_be_last_step && places_queries(call, rotary)) {
    require(std::ranges::max(sequences_.last_counts) <= batch.tokens,
            "q has {} tokens, but the last append gave a sequence {}; pass q_lengths", batch.tokens,
            std::ranges::max(sequences_.last_counts));
    call.q_lengths = host_view(sequences_.last_counts);
    batch = read_host_batch("q", call.q, call.q_lengths, call.q_starts);
  }
  auto attend = std::get<core::Attend>(core::validate(&call.operation));
  for (std::size_t sequence = 0; is_ring() && sequence < sequences_.lengths.size(); ++sequence) {
    const std::int64_t queries = batch.lengths_of(static_cast<std::int64_t>(sequence)).q_length;
    if (queries > 0)
      check_window_is_intact(sequence, sequences_.lengths[sequence] - queries, attend.window);
  }
  refresh_first_keys();
  run_attend(call, std::move(attend), norm, rotary);
}

void KVCache::truncate(std::span<const std::int32_t> lengths) {
  check_count(lengths.size(), "lengths");
  for (std::size_t sequence = 0; sequence < lengths.size(); ++sequence) {
    require(lengths[sequence] >= 0 && lengths[sequence] <= sequences_.lengths[sequence],
            "lengths[{}] is {}, outside the range 0 to {}", sequence, lengths[sequence],
            sequences_.lengths[sequence]);
    // The next token has to find its whole window.
    if (is_ring() && lengths[sequence] > 0 && options_.window > 1)
      check_window_is_intact(sequence, lengths[sequence], core::Window::of(true, options_.window));
  }
  if (!std::ranges::equal(lengths, sequences_.lengths)) sequences_.last_counts.clear();
  for (std::size_t sequence = 0; sequence < lengths.size(); ++sequence) {
    KeyBasis& basis = sequences_.basis;
    if (basis && lengths[sequence] < basis.sample_count(sequence)) {
      basis.keep_samples(sequence, lengths[sequence]);
      stale_keys_[sequence] = lengths[sequence];
    }
    sequences_.lengths[sequence] = lengths[sequence];
    sequences_.oldest[sequence] = std::min(sequences_.oldest[sequence], lengths[sequence]);
  }
}

void KVCache::read(const foveal_tensor& k, const foveal_tensor& v) {
  const auto destination = [&](const char* name, const foveal_tensor& given,
                               std::int64_t channels) {
    core::Tensor tensor =
        core::Argument(name, given, core::forms::rows, core::Access::write)
            .required()
            .of_floats()
            .of_shape({options_.batch, options_.kv_heads, options_.capacity, channels});
    require(tensor.host != nullptr, "{} has to be in host memory", name);
    return tensor;
  };
  const std::array destinations{destination("k", k, options_.head_dim),
                                destination("v", v, options_.value_dim)};
  bring_up_to_date();
  std::array<std::vector<std::byte>, 4> bytes;
  const std::array rows{stores_[0].download(bytes[0]), stores_[1].download(bytes[1])};
  const std::array scales{stores_[2].download(bytes[2]), stores_[3].download(bytes[3])};
  for (std::size_t part = 0; part < rows.size(); ++part) {
    core::for_each_row(rows[part].shape, [&](core::Axes index) {
      const auto sequence = static_cast<std::size_t>(index[core::sequence_axis]);
      const std::int64_t slot = index[core::token_axis];
      // The last position that went to this slot, and was not rolled back.
      const std::int64_t position =
          slot + (sequences_.lengths[sequence] - 1 - slot) / options_.capacity * options_.capacity;
      const bool has_key =
          slot < sequences_.lengths[sequence] && position >= sequences_.oldest[sequence];
      std::vector<double> values(static_cast<std::size_t>(rows[part].channels()));
      if (has_key) values = core::decoded_row(rows[part], scales[part], index);
      if (has_key && part == 0) sequences_.basis.restore(values, sequence, index[core::head_axis]);
      for (const double value : values) {
        core::store_element(destinations[part].host_address(index), destinations[part].dtype,
                            value);
        ++index.back();
      }
    });
  }
}

}  // namespace foveal::runtime
