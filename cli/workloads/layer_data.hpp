// Qwen's sparse layer at its real sizes, with random tensors, as a whole and as its steps.
#pragma once

#include <deque>
#include <vector>

#include "workloads/random_data.hpp"

namespace foveal::cli {

// Each call is on one of several copies of the caches. The steps have to run in the order given
// here.
class LayerData {
 public:
  // A cache is repeated until its copies take `rotation_bytes`.
  LayerData(Device device, std::int64_t q_length, std::int64_t kv_length,
            std::uint64_t rotation_bytes);

  [[nodiscard]] std::size_t copies() const { return layers_.size(); }

  [[nodiscard]] Append append(std::size_t copy) const;
  [[nodiscard]] NormRotary index_queries(std::size_t copy) const;
  [[nodiscard]] Append index_append(std::size_t copy) const;
  [[nodiscard]] Pool pool(std::size_t copy) const;
  [[nodiscard]] Select select(std::size_t copy) const;
  [[nodiscard]] Attend attend(std::size_t copy) const;
  [[nodiscard]] QwenSparse layer(std::size_t copy) const { return layers_[copy]; }
  [[nodiscard]] Attend dense(std::size_t copy) const;

  // Holds the last query of the steps to the reference, and the layer to their bits. Throws if not.
  void check_results() const;

 private:
  Tensor room(foveal_dtype dtype, const Shape& shape);
  Tensor upload(Tensor tensor, const std::vector<std::byte>& bytes);
  Tensor normal(foveal_dtype dtype, const Shape& shape);
  void repeat(Tensor QwenSparse::* member, std::size_t copies,
              const std::function<double()>& number);

  Device device_;
  check::Random random_{0};
  std::deque<Buffer> buffers_;
  std::vector<QwenSparse> layers_;
  Tensor queries_, index_queries_, indices_, out_, dense_out_;
};

}  // namespace foveal::cli
