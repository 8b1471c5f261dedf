#include "runtime/kv_cache.hpp"

#include <algorithm>
#include <utility>

#include "core/arithmetic.hpp"
#include "core/error.hpp"
#include "core/limits.hpp"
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
  core::check_range("batch", options.batch, 1, core::max_length);
  core::check_range("kv_heads", options.kv_heads, 1, core::max_heads);
  core::check_range("capacity", options.capacity, 1, core::max_length);
  core::check_range("head_dim", options.head_dim, 1, core::max_head_dim);
  core::check_range("value_dim", options.value_dim, 1, core::max_head_dim);
  core::check_range("window", options.window, 0, options.capacity);
  // It has to be a tensor that a call could take.
  const foveal_tensor widest{.dtype = options.dtype,
                             .rank = 4,
                             .shape = {options.batch, options.kv_heads, options.capacity,
                                       std::max(options.head_dim, options.value_dim)}};
  core::Argument("the cache", widest, core::forms::rows)
      .of_dtype({FOVEAL_DTYPE_F32, FOVEAL_DTYPE_F16, FOVEAL_DTYPE_BF16, FOVEAL_DTYPE_I8});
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

template <class Value>
std::vector<Value> picked(const std::vector<Value>& values, std::span<const std::int32_t> indices) {
  std::vector<Value> result(values.empty() ? 0 : indices.size());
  for (std::size_t at = 0; at < result.size(); ++at)
    result[at] = values[static_cast<std::size_t>(indices[at])];
  return result;
}

// A dense tensor like `rows` in a new buffer.
foveal_tensor room_for(const foveal_tensor& rows, core::Device& device, foveal_buffer& buffer) {
  foveal_tensor room{.buffer = &buffer, .dtype = rows.dtype, .rank = rows.rank};
  std::int64_t size_bytes = core::size_of(rows.dtype);
  for (std::uint32_t axis = 0; axis < rows.rank; ++axis)
    size_bytes *= room.shape[axis] = rows.shape[axis];
  buffer.object = device.create_buffer(static_cast<std::uint64_t>(size_bytes));
  return room;
}

}  // namespace

KVCache::KVCache(std::shared_ptr<core::Device> device, const foveal_kv_cache_options& options)
    : device_(std::move(device)), options_(with_defaults(options)) {
  const auto store = [&](foveal_dtype dtype, std::int64_t channels) {
    return Store(*device_, dtype, {options_.batch, options_.kv_heads, options_.capacity, channels});
  };
  k_ = store(options_.dtype, options_.head_dim);
  v_ = store(options_.dtype, options_.value_dim);
  if (options_.dtype == FOVEAL_DTYPE_I8) {
    k_scales_ =
        store(FOVEAL_DTYPE_F16, core::divide_up(options_.head_dim, core::scale_group_channels));
    v_scales_ =
        store(FOVEAL_DTYPE_F16, core::divide_up(options_.value_dim, core::scale_group_channels));
  }
  lengths_.resize(static_cast<std::size_t>(options_.batch));
  oldest_ = lengths_;
}

void KVCache::check_count(std::size_t count, const char* name) const {
  require(count == lengths_.size(), "{} has {} entries, but the cache has a batch of {}", name,
          count, lengths_.size());
}

std::int64_t KVCache::filled_slots(std::size_t entry) const {
  return std::min<std::int64_t>(lengths_[entry], options_.capacity);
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

void KVCache::append(foveal_append step) {
  check_left_to_the_cache({&step.k_cache, &step.v_cache, &step.k_scales, &step.v_scales,
                           &step.page_table, &step.kv_lengths},
                          step.ring);
  require(step.rotary.positions.buffer == nullptr,
          "a KVCache needs rotary.positions in host memory");
  require(is_given(step.v), "v is missing");
  const core::Batch batch = read_host_batch("k", step.k, step.q_lengths, step.q_starts);
  const std::int64_t most_keys = is_ring() ? core::max_length : options_.capacity;
  const auto check_fits_ring = [&](std::int64_t tokens) {
    const std::int64_t most = options_.capacity - options_.window + 1;
    require(!is_ring() || tokens <= most,
            "a ring of {} slots with a window of {} takes {} tokens at a time, not {}",
            options_.capacity, options_.window, most, tokens);
  };
  if (!batch.is_packed()) check_fits_ring(batch.tokens);
  std::vector<std::int32_t> counts(lengths_.size());
  std::vector<std::int32_t> totals(lengths_.size());
  for (std::size_t entry = 0; entry < totals.size(); ++entry) {
    const std::int64_t count = batch.lengths_of(static_cast<std::int64_t>(entry)).q_length;
    require(lengths_[entry] + count <= most_keys,
            "entry {} has {} keys, and {} more would pass the capacity of {}", entry,
            lengths_[entry], count, most_keys);
    check_fits_ring(count);
    counts[entry] = static_cast<std::int32_t>(count);
    totals[entry] = lengths_[entry] + counts[entry];
  }

  step.k_cache = k_.view(options_.capacity);
  step.v_cache = v_.view(options_.capacity);
  step.k_scales = k_scales_.view(options_.capacity);
  step.v_scales = v_scales_.view(options_.capacity);
  step.kv_lengths = host_view(totals);
  step.ring = is_ring();
  const auto drop_overwritten_keys = [&] {
    for (std::size_t entry = 0; entry < totals.size(); ++entry) {
      oldest_[entry] =
          std::max(oldest_[entry], totals[entry] - static_cast<std::int32_t>(options_.capacity));
    }
  };
  try {
    run(*device_, core::validate(&step.operation));
  } catch (const core::Error& error) {
    if (error.status() == FOVEAL_ERROR_INTERRUPTED) drop_overwritten_keys();
    throw;
  }
  drop_overwritten_keys();
  lengths_ = std::move(totals);
  if (!batch.is_packed() && std::ranges::min(counts) == batch.tokens) counts.clear();
  last_counts_ = std::move(counts);
  last_tokens_ = batch.tokens;
}

// No more than are filled, which plans the splits best, unless a mask was made for more.
std::int64_t KVCache::slots_to_view(const foveal_attend& call) const {
  if (is_ring()) return options_.capacity;
  const std::int64_t longest = std::ranges::max(lengths_);
  const foveal_tensor& mask = call.mask;
  if (mask.rank == 0 || mask.rank > FOVEAL_MAX_RANK) return longest;
  return std::clamp(mask.shape[mask.rank - 1], longest, options_.capacity);
}

void KVCache::describe_to(foveal_attend& call) {
  check_left_to_the_cache({&call.k, &call.v, &call.k_scales, &call.v_scales, &call.page_table,
                           &call.kv_lengths, &call.kv_starts},
                          call.ring);
  const std::int64_t slots = slots_to_view(call);
  call.k = k_.view(slots);
  call.v = v_.view(slots);
  call.k_scales = k_scales_.view(slots);
  call.v_scales = v_scales_.view(slots);
  call.kv_lengths = host_view(lengths_);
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

void KVCache::check_window_is_intact(std::size_t entry, std::int64_t first_query,
                                     core::Window window) const {
  const std::int64_t first_key = window.keys(lengths_[entry], first_query).begin;
  require(first_key >= oldest_[entry],
          "entry {} would need its keys from {} on, but the ring has overwritten those before {}",
          entry, first_key, oldest_[entry]);
}

void KVCache::attend(foveal_attend call, const foveal_rms_norm& norm, const foveal_rotary& rotary) {
  describe_to(call);
  core::Batch batch = read_host_batch("q", call.q, call.q_lengths, call.q_starts);
  const bool may_be_last_step = !last_counts_.empty() && batch.tokens <= last_tokens_;
  if (!batch.q_lengths && !batch.is_packed() && may_be_last_step && places_queries(call, rotary)) {
    require(std::ranges::max(last_counts_) <= batch.tokens,
            "q has {} tokens, but the last append gave an entry {}; pass q_lengths", batch.tokens,
            std::ranges::max(last_counts_));
    call.q_lengths = host_view(last_counts_);
    batch = read_host_batch("q", call.q, call.q_lengths, call.q_starts);
  }
  // Before any of its numbers is used, and while q is still the caller's.
  const core::Window window = std::get<core::Attend>(core::validate(&call.operation)).window;
  for (std::size_t entry = 0; is_ring() && entry < lengths_.size(); ++entry) {
    const std::int64_t queries = batch.lengths_of(static_cast<std::int64_t>(entry)).q_length;
    if (queries > 0) check_window_is_intact(entry, lengths_[entry] - queries, window);
  }

  foveal_buffer turned;
  if (is_given(norm.weight) || is_given(rotary.cos) || is_given(rotary.sin)) {
    require(call.alignment == FOVEAL_ALIGN_TO_LAST_KEY || !is_given(rotary.cos) ||
                is_given(rotary.positions),
            "with a query offset, rotary needs positions");
    const foveal_norm_rotary first{.operation = FOVEAL_NORM_ROTARY,
                                   .x = call.q,
                                   .out = room_for(call.q, *device_, turned),
                                   .norm = norm,
                                   .rotary = rotary,
                                   .kv_lengths = is_given(rotary.cos) && !is_given(rotary.positions)
                                                     ? call.kv_lengths
                                                     : foveal_tensor{},
                                   .q_lengths = call.q_lengths,
                                   .q_starts = call.q_starts};
    run(*device_, core::validate(&first.operation));
    call.q = first.out;
  }
  run(*device_, core::validate(&call.operation));
}

void KVCache::truncate(std::span<const std::int32_t> lengths) {
  check_count(lengths.size(), "lengths");
  for (std::size_t entry = 0; entry < lengths.size(); ++entry) {
    require(lengths[entry] >= 0 && lengths[entry] <= lengths_[entry],
            "lengths[{}] is {}, outside the range 0 to {}", entry, lengths[entry], lengths_[entry]);
    // The next token has to find its whole window.
    if (is_ring() && lengths[entry] > 0 && options_.window > 1)
      check_window_is_intact(entry, lengths[entry], core::Window::of(true, options_.window));
  }
  if (!std::ranges::equal(lengths, lengths_)) last_counts_.clear();
  for (std::size_t entry = 0; entry < lengths.size(); ++entry) {
    lengths_[entry] = lengths[entry];
    oldest_[entry] = std::min(oldest_[entry], lengths[entry]);
  }
}

void KVCache::reorder(std::span<const std::int32_t> entries) {
  check_count(entries.size(), "entries");
  std::vector<std::int64_t> filled(entries.size());
  for (std::size_t entry = 0; entry < entries.size(); ++entry) {
    require(entries[entry] >= 0 && std::cmp_less(entries[entry], entries.size()),
            "entries[{}] is {}, outside the range 0 to {}", entry, entries[entry],
            entries.size() - 1);
    filled[entry] = filled_slots(entry);
  }
  // All memory is taken before anything moves.
  const std::array stores{&k_, &v_, &k_scales_, &v_scales_};
  std::uint64_t spare_bytes = 0;
  for (const Store* store : stores)
    spare_bytes = std::max(spare_bytes, store->spare_bytes(entries, filled));
  const std::shared_ptr<core::Buffer> spare = device_->create_buffer(spare_bytes);
  std::array numbers{picked(lengths_, entries), picked(oldest_, entries),
                     picked(last_counts_, entries)};

  std::vector<core::Copy> copies;
  for (const Store* store : stores) store->plan_reordering(entries, filled, *spare, copies);
  device_->copy(copies);
  lengths_ = std::move(numbers[0]);
  oldest_ = std::move(numbers[1]);
  last_counts_ = std::move(numbers[2]);
}

void KVCache::read(const foveal_tensor& k, const foveal_tensor& v) const {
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
  std::array<std::vector<std::byte>, 4> bytes;
  const std::array rows{k_.download(bytes[0]), v_.download(bytes[1])};
  const std::array scales{k_scales_.download(bytes[2]), v_scales_.download(bytes[3])};
  for (std::size_t part = 0; part < rows.size(); ++part) {
    core::for_each_row(rows[part].shape, [&](core::Axes index) {
      const auto entry = static_cast<std::size_t>(index[core::entry_axis]);
      const std::int64_t slot = index[core::token_axis];
      // The last position that went to this slot, and was not rolled back.
      const std::int64_t position =
          slot + (lengths_[entry] - 1 - slot) / options_.capacity * options_.capacity;
      const bool has_key = slot < lengths_[entry] && position >= oldest_[entry];
      for (; index.back() < rows[part].shape.back(); ++index.back()) {
        core::store_element(destinations[part].host_address(index), destinations[part].dtype,
                            has_key ? core::cached_value(rows[part], scales[part], index) : 0);
      }
    });
  }
}

}  // namespace foveal::runtime
