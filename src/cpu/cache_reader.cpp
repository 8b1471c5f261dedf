#include "cpu/cache_reader.hpp"

#include <algorithm>
#include <bit>
#include <span>

#include "cpu/rows.hpp"

namespace foveal::cpu {
namespace {

// The rows of one KV head, by slot.
class HeadRows {
 public:
  HeadRows(const core::Tensor& rows, std::int64_t head)
      : start_(rows.host_address({0, head, 0, 0})),
        sequence_bytes_(rows.stride_bytes(core::sequence_axis)),
        token_bytes_(rows.stride_bytes(core::token_axis)) {}

  const std::byte* operator()(const Slot& slot) const {
    return start_ + slot.sequence * sequence_bytes_ + slot.token * token_bytes_;
  }

 private:
  const std::byte* start_;
  std::ptrdiff_t sequence_bytes_, token_bytes_;
};

void gather_scales(const Simd& simd, const core::Tensor& scales, std::int64_t head,
                   std::span<const Slot> slots, StoredRows& rows) {
  const HeadRows address_of(scales, head);
  const RowFormat format = format_of(scales);
  for (std::size_t group = 0; group < format.channels; ++group) {
    std::array<std::uint16_t, tile_keys> halves;
    std::ranges::transform(slots, halves.begin(), [&](const Slot& slot) {
      return read_at<std::uint16_t>(address_of(slot) + to_signed(group) * format.step_bytes);
    });
    simd.widen(std::as_bytes(std::span(halves)).data(),
               {FOVEAL_DTYPE_F16, slots.size(), sizeof halves[0]}, rows.scales[group].data());
  }
}

void point_at(const Simd& simd, const core::Tensor& values, const core::Tensor& scales,
              std::int64_t head, std::span<const Slot> slots, StoredRows& rows) {
  rows.format = format_of(values);
  rows.count = slots.size();
  std::ranges::transform(slots, rows.addresses.begin(), HeadRows(values, head));
  std::ranges::fill(std::span(rows.addresses).subspan(rows.count), rows.addresses[rows.count - 1]);
  rows.head_scale = scales.dtype == FOVEAL_DTYPE_F32 ? float_at(scales, {0, head, 0, 0}) : 1;
  if (scales.dtype == FOVEAL_DTYPE_F16) gather_scales(simd, scales, head, slots, rows);
}

// Moves the keys that have a slot to the front, and returns their number.
std::size_t find_slots(const core::Cache& cache, const Sequence& sequence,
                       std::span<std::int32_t> keys, std::span<Slot> slots) {
  if (!cache.page_table && !cache.is_ring) {  // Worth a twentieth of decode's time.
    std::ranges::transform(keys, slots.begin(),
                           [index = sequence.index, first = sequence.first_key](std::int32_t key) {
                             return Slot{index, first + key};
                           });
    return keys.size();
  }
  const SlotFinder finder(cache, sequence.index);
  std::size_t count = 0;
  for (const std::int32_t key : keys) {
    if (const std::optional<Slot> slot = finder.find(key)) {
      keys[count] = key;
      slots[count++] = *slot;
    }
  }
  return count;
}

}  // namespace

SlotFinder::SlotFinder(const core::Cache& cache, std::int64_t sequence)
    : sequence_(sequence),
      ring_slots_(cache.is_ring ? cache.capacity() : 0),
      pages_(cache.k.shape[core::sequence_axis]),
      page_bits_(std::countr_zero(to_size(cache.page_size()))),
      page_numbers_(cache.page_table ? cache.page_table.host_address({sequence, 0, 0, 0})
                                     : nullptr),
      page_number_step_bytes_(cache.page_table.stride_bytes(core::token_axis)) {}

std::optional<Slot> SlotFinder::find(std::int64_t position) const {
  if (page_numbers_ == nullptr)
    return Slot{sequence_, ring_slots_ != 0 ? position % ring_slots_ : position};
  const std::int64_t place = position >> page_bits_;
  const std::int64_t page = read_at<std::int32_t>(page_numbers_ + place * page_number_step_bytes_);
  if (page < 0 || page >= pages_) return {};
  return Slot{page, position - (place << page_bits_)};
}

void locate(const core::Attend& call, const Sequence& sequence, std::int64_t kv_head,
            Executor& executor, KeyTile& tile) {
  const core::Cache& cache = call.cache;
  if (tile.list.count == 0) return;
  std::array<Slot, tile_keys> slots;
  const std::size_t count =
      find_slots(cache, sequence, std::span(tile.list.keys).first(tile.list.count), slots);
  executor.holds(count == tile.list.count || call.masks_missing_pages, FOVEAL_FAULT_PAGE);
  tile.list.count = count;
  if (count == 0) return;
  std::fill(tile.list.keys.begin() + count, tile.list.keys.end(), tile.list.keys[count - 1]);
  point_at(executor.simd(), cache.k, cache.k_scales, kv_head, std::span(slots).first(count),
           tile.k);
  point_at(executor.simd(), cache.v, cache.v_scales, kv_head, std::span(slots).first(count),
           tile.v);
}

}  // namespace foveal::cpu
