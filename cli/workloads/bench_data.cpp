#include "workloads/bench_data.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "check/compare.hpp"
#include "check/random_rows.hpp"
#include "core/arithmetic.hpp"
#include "reference/reference.hpp"
#include "workloads/masks.hpp"
#include "workloads/random_data.hpp"

namespace foveal::cli {
namespace {

using core::token_axis;

constexpr std::array cache_members{&Attend::k, &Attend::v, &Attend::k_scales, &Attend::v_scales};

std::size_t cache_bytes(const Workload& workload, const Attend& attend) {
  std::size_t bytes = 0;
  for (const auto member : cache_members) bytes += bytes_of(attend.*member);
  return workload.has_values_in_keys ? bytes - bytes_of(attend.v) : bytes;
}

// Of sequences with so many tokens each.
std::vector<std::int32_t> starts_of(std::int64_t batch, std::int64_t tokens) {
  std::vector<std::int32_t> starts;
  for (std::int64_t sequence = 0; sequence <= batch; ++sequence)
    starts.push_back(static_cast<std::int32_t>(sequence * tokens));
  return starts;
}

}  // namespace

BenchData::BenchData(Device device, const Workload& workload, std::uint64_t rotation_bytes)
    : device_(std::move(device)),
      layout_(workload.has_mask() ? std::nullopt : layout_of(workload)),
      demand_(demand_of(workload)),
      on_host_(signature_of(workload)) {
  draw_caches(workload, rotation_bytes);
  if (workload.page_size != 0) deal_pages(workload);
  share_numbers(&Attend::kv_lengths, std::vector(static_cast<std::size_t>(workload.batch),
                                                 static_cast<std::int32_t>(workload.kv_length)));
  share_numbers(&Attend::q_starts, starts_of(workload.batch, workload.q_length));
  share_numbers(&Attend::kv_starts, starts_of(workload.batch, workload.kv_length));
  share_numbers(&Attend::key_ranges, key_ranges_of(workload));
  share_numbers(&Attend::status, {0});
  q_buffer_ = share(&Attend::q);
  out_buffer_ = share(&Attend::out);
  if (layout_) share_layout(layout_->blocks());
  if (workload.picked_blocks != 0) {
    draw_lists(workload, rotation_bytes);
  } else if (workload.has_mask()) {
    keep(&Attend::mask, mask_of(workload, {}));
    share(&Attend::mask);
  }
}

void BenchData::draw_caches(const Workload& workload, std::uint64_t rotation_bytes) {
  const Attend signature = on_host_;
  const bool has_spare_slots = workload.capacity != 0 && workload.page_size == 0;
  if (has_spare_slots) {
    Workload filled = workload;
    filled.capacity = workload.kv_length;
    on_host_ = signature_of(filled);
  }
  cache_bytes_ = cache_bytes(workload, on_host_);
  constexpr std::uint64_t most_copies = 1024;
  calls_.assign(std::clamp<std::uint64_t>(
                    core::divide_up<std::uint64_t>(rotation_bytes, cache_bytes_), 1, most_copies),
                signature);

  for (const Member member : cache_members) {
    const Tensor& cached = on_host_.*member;
    if (cached.dtype == FOVEAL_DTYPE_NONE) continue;
    if (member == &Attend::v && workload.has_values_in_keys) {
      on_host_.v.host = on_host_.k.host;
      for (Attend& call : calls_) call.v.buffer = call.k.buffer;
      continue;
    }
    const bool is_scales = member == &Attend::k_scales || member == &Attend::v_scales;
    draw(member, is_scales ? [&] { return random_.int8_scale(); }
                           : check::random_elements(core::cache_format(cached.dtype), random_));
    if (has_spare_slots) {
      interleave_copies(member);
    } else {
      copy_to_each_call(member);
    }
  }
}

Tensor BenchData::uploaded(Tensor tensor) {
  const Buffer& buffer = buffers_.emplace_back(device_.create_buffer(bytes_of(tensor)));
  if (tensor.host != nullptr) buffer.write(tensor.host, bytes_of(tensor));
  tensor.host = nullptr;
  tensor.buffer = buffer.handle();
  return tensor;
}

void BenchData::share_layout(const Blocks& blocks) {
  on_host_.blocks = blocks;
  const Blocks on_device{uploaded(blocks.row_offsets), uploaded(blocks.columns), blocks.block_size};
  for (Attend& call : calls_) call.blocks = on_device;
}

void BenchData::keep(Member member, std::vector<std::byte> bytes) {
  const void* earlier = (on_host_.*member).host;
  std::erase_if(host_memory_, [&](const auto& kept) { return kept.data() == earlier; });
  (on_host_.*member).host = host_memory_.emplace_back(std::move(bytes)).data();
}

void BenchData::draw(Member member, const std::function<double()>& number) {
  keep(member, drawn(on_host_.*member, random_, number));
}

// A list reads little of its cache, so each copy of that is gone through with many lists.
void BenchData::draw_lists(const Workload& workload, std::uint64_t rotation_bytes) {
  constexpr double most_lists = 256;
  const std::vector<Attend> copies = std::exchange(calls_, {});
  const double list_bytes = static_cast<double>(cache_bytes_ * copies.size()) * demand_.cache_share;
  const double lists =
      std::clamp(static_cast<double>(rotation_bytes) / list_bytes, 1.0, most_lists);
  for (int list = 0; list < static_cast<int>(std::ceil(lists)); ++list) {
    const std::vector<std::int32_t> keys = drawn_lists(workload, random_);
    const Member member = workload.has_mask() ? &Attend::mask : &Attend::indices;
    keep(member, workload.has_mask() ? mask_of(workload, keys) : bytes_from(keys));
    const Tensor on_device = uploaded(on_host_.*member);
    for (const Attend& call : copies) calls_.emplace_back(call).*member = on_device;
  }
}

// If the call has that tensor.
void BenchData::share_numbers(Member member, const std::vector<std::int32_t>& numbers) {
  if ((on_host_.*member).dtype == FOVEAL_DTYPE_NONE) return;
  keep(member, bytes_from(numbers));
  share(member);
}

void BenchData::deal_pages(const Workload& workload) {
  const std::int64_t pages = on_host_.k.shape[0];
  const std::int64_t sequence_pages = pages / workload.batch;
  const std::int64_t width = on_host_.page_table.shape[1];
  std::vector<std::int32_t> table(static_cast<std::size_t>(workload.batch * width), -1);
  std::int64_t dealt = 0;
  for (const std::int64_t page : random_.permutation(pages)) {
    table[static_cast<std::size_t>(dealt / sequence_pages * width + dealt % sequence_pages)] =
        static_cast<std::int32_t>(page);
    ++dealt;
  }
  share_numbers(&Attend::page_table, table);
}

// One buffer for all calls.
const Buffer& BenchData::share(Member member) {
  const Tensor shared = uploaded(on_host_.*member);
  for (Attend& call : calls_) call.*member = shared;
  return buffers_.back();
}

void BenchData::copy_to_each_call(Member member) {
  for (Attend& call : calls_) call.*member = uploaded(on_host_.*member);
}

// Whole copies of a nearly empty cache would not fit, so each starts where the last one's keys end.
void BenchData::interleave_copies(Member member) {
  const Tensor& tensor = on_host_.*member;
  const auto [sequences, heads, keys, channels] = tensor.shape;
  const std::int64_t slots =
      (calls_.front().*member).shape[token_axis] + (std::ssize(calls_) - 1) * keys;
  const auto head_count = static_cast<std::size_t>(sequences * heads);
  const std::size_t filled_bytes = bytes_of(tensor) / head_count;
  const auto head_bytes = static_cast<std::size_t>(slots * channels * core::size_of(tensor.dtype));
  const Buffer& buffer = buffers_.emplace_back(device_.create_buffer(head_count * head_bytes));
  for (std::size_t copy = 0; copy < calls_.size(); ++copy) {
    Tensor& view = calls_[copy].*member;
    view.buffer = buffer.handle();
    view.offset_bytes = copy * filled_bytes;
    std::ranges::copy(core::dense_strides({sequences, heads, slots, channels}),
                      std::begin(view.strides));
    view.flags = FOVEAL_TENSOR_EXACT_STRIDES;
    for (std::size_t head = 0; head < head_count; ++head) {
      buffer.write(static_cast<const std::byte*>(tensor.host) + head * filled_bytes, filled_bytes,
                   view.offset_bytes + head * head_bytes);
    }
  }
}

double BenchData::traffic_bytes() const {
  return static_cast<double>(bytes_of(on_host_.q) + bytes_of(on_host_.out)) +
         demand_.cache_share * static_cast<double>(cache_bytes_);
}

double BenchData::tolerance() const { return reference::tolerance(validated(on_host_)); }

void BenchData::draw_queries(double deviation) {
  // An f32 query has no more digits than the cache, just as the peers' have none.
  const foveal_dtype digits =
      core::cache_format(on_host_.k.dtype).is_quantized() ? FOVEAL_DTYPE_F16 : on_host_.k.dtype;
  draw(&Attend::q, [&] { return core::rounded(deviation * random_.normal(), digits); });
  q_buffer_.write(on_host_.q.host, bytes_of(on_host_.q));
  spoil_output();
}

void BenchData::spoil_output() {
  const std::vector junk(bytes_of(on_host_.out), std::byte{0xff});
  out_buffer_.write(junk.data(), junk.size());
}

double BenchData::worst_error(std::int64_t products) {
  std::vector<std::byte> out(bytes_of(on_host_.out));
  out_buffer_.read(out.data(), out.size());
  keep(&Attend::out, std::move(out));
  const core::Attend attend = validated(on_host_);

  const core::SequenceLengths lengths = attend.batch.lengths_of(0);
  const std::int64_t rows = std::clamp<std::int64_t>(
      products / (lengths.kv_length.value_or(attend.kv_length) * attend.head_dim()), 2, 64);
  const core::Axes last{attend.batch.size - 1, attend.q_heads() - 1, lengths.q_length - 1, 0};
  reference::Attention expected(attend);
  double worst = check::row_error(expected, last).values;
  for (std::int64_t row = 1; row < rows; ++row) {
    const core::Axes index{random_.between(0, last[0]), random_.between(0, last[1]),
                           random_.between(0, last[2]), 0};
    worst = std::max(worst, check::row_error(expected, index).values);
  }
  return worst;
}

}  // namespace foveal::cli
