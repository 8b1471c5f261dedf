#include "bench_data.hpp"

#include <algorithm>

#include "check/compare.hpp"
#include "core/arithmetic.hpp"
#include "reference/reference.hpp"

namespace foveal::cli {
namespace {

std::size_t bytes_of(const Tensor& tensor) {
  return static_cast<std::size_t>(tensor.shape[0] * tensor.shape[1] * tensor.shape[2] *
                                  tensor.shape[3] * core::size_of(tensor.dtype));
}

core::Attend validated(Attend attend) {
  return std::get<core::Attend>(core::validate(detail::header(attend)));
}

}  // namespace

BenchData::BenchData(const Device& device, const Workload& workload, std::uint64_t rotation_bytes)
    : signature_(signature_of(workload)),
      q_buffer_(device.create_buffer(bytes_of(signature_.q))),
      out_buffer_(device.create_buffer(bytes_of(signature_.out))) {
  constexpr std::uint64_t most_copies = 1024;
  const std::uint64_t cache_bytes = bytes_of(signature_.k) + bytes_of(signature_.v);
  caches_.resize(
      std::clamp<std::uint64_t>(core::divide_up(rotation_bytes, cache_bytes), 1, most_copies));
  for (CacheCopy& copy : caches_)
    copy = {device.create_buffer(bytes_of(signature_.k)),
            device.create_buffer(bytes_of(signature_.v))};
  k_ = draw(signature_.k, 1);
  v_ = draw(signature_.v, 1);
  for (const CacheCopy& copy : caches_) {
    copy.keys.write(k_.data(), k_.size());
    copy.values.write(v_.data(), v_.size());
  }
}

// Drawing every number would take longer than the benchmark, so runs are cut from a pool at random.
std::vector<std::byte> BenchData::draw(const Tensor& tensor, double deviation) {
  constexpr std::int64_t pool_elements = 1 << 18;
  constexpr std::int64_t run_elements = 1021;  // A prime, so that runs do not line up with rows.
  const std::int64_t size = core::size_of(tensor.dtype);
  std::vector<std::byte> pool(static_cast<std::size_t>(pool_elements * size));
  for (std::int64_t index = 0; index < pool_elements; ++index) {
    core::store_element(pool.data() + index * size, tensor.dtype, deviation * random_.normal());
  }
  std::vector<std::byte> bytes(bytes_of(tensor));
  for (std::int64_t at = 0; at < std::ssize(bytes); at += run_elements * size) {
    std::copy_n(pool.begin() + random_.between(0, pool_elements - run_elements) * size,
                std::min(run_elements * size, std::ssize(bytes) - at), bytes.begin() + at);
  }
  return bytes;
}

Attend BenchData::call(std::size_t copy) const {
  Attend attend = signature_;
  attend.q.buffer = q_buffer_.handle();
  attend.k.buffer = caches_[copy].keys.handle();
  attend.v.buffer = caches_[copy].values.handle();
  attend.out.buffer = out_buffer_.handle();
  return attend;
}

std::uint64_t BenchData::traffic_bytes() const {
  return bytes_of(signature_.q) + k_.size() + v_.size() + bytes_of(signature_.out);
}

double BenchData::tolerance() const { return reference::tolerance(validated(signature_)); }

void BenchData::draw_queries(double deviation) {
  q_ = draw(signature_.q, deviation);
  q_buffer_.write(q_.data(), q_.size());
  out_.assign(bytes_of(signature_.out), std::byte{0xff});
  out_buffer_.write(out_.data(), out_.size());
}

double BenchData::worst_error() {
  out_buffer_.read(out_.data(), out_.size());
  Attend on_host = signature_;
  on_host.q.host = q_.data();
  on_host.k.host = k_.data();
  on_host.v.host = v_.data();
  on_host.out.host = out_.data();
  const core::Attend attend = validated(on_host);

  constexpr std::int64_t affordable_products = 20'000'000;
  const std::int64_t rows = std::clamp<std::int64_t>(
      affordable_products / (attend.kv_length() * attend.head_dim()), 2, 64);
  const core::Axes last{attend.batch() - 1, attend.q_heads() - 1, attend.q_length() - 1, 0};
  double worst = check::row_error(attend, last).values;
  for (std::int64_t row = 1; row < rows; ++row) {
    const core::Axes index{random_.between(0, last[0]), random_.between(0, last[1]),
                           random_.between(0, last[2]), 0};
    worst = std::max(worst, check::row_error(attend, index).values);
  }
  return worst;
}

}  // namespace foveal::cli
