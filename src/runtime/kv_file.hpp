// A KVCache as a safetensors file. docs/reference/caches.md describes it.
#pragma once

#include <functional>
#include <span>

#include "runtime/kv_cache.hpp"
#include "store/safetensors.hpp"

namespace foveal::runtime {

class KVFile {
 public:
  using Sink = std::function<void(std::span<const std::byte>)>;

  explicit KVFile(KVCache& cache);

  [[nodiscard]] std::uint64_t size_bytes() const;
  void write(const Sink& sink);
  static KVCache read(std::shared_ptr<core::Device> device, store::InputFile input);

 private:
  // Adjacent rows in one of the cache's buffers.
  using VisitRun = std::function<void(core::Buffer& buffer, std::uint64_t offset_bytes,
                                      std::uint64_t size_bytes)>;

  template <class Number>
  void list_numbers(const char* name, const std::vector<Number>& numbers,
                    std::vector<std::int64_t> shape);
  [[nodiscard]] std::string header() const;
  void for_each_run(const core::Tensor& part, const VisitRun& visit) const;
  static void read_sequences(store::Safetensors& file, KVCache& cache);
  static void read_basis(store::Safetensors& file, KVCache& cache);

  KVCache& cache_;
  std::vector<store::ListedTensor> tensors_;
  std::vector<std::byte> numbers_;  // Of the tensors that come before the rows.
};

}  // namespace foveal::runtime
