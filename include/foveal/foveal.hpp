// C++ over foveal.h: shared ownership, exceptions and a one-call form. The operation structs are
// the C ones, and their `operation` member is filled in here.
#pragma once

#include <foveal/foveal.h>
#include <foveal/onnx.h>
#include <foveal/top_k.h>

#include <algorithm>
#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace foveal {

using Tensor = foveal_tensor;
using Attend = foveal_attend;
using SummarizeMask = foveal_summarize_mask;
using Merge = foveal_merge;
using Append = foveal_append;
using NormRotary = foveal_norm_rotary;
using CacheView = foveal_cache_view;
using CopyRows = foveal_copy_rows;
using Format = foveal_format;
using Pool = foveal_pool;
using Score = foveal_score;
using TopK = foveal_top_k;
using Select = foveal_select;
using QwenSparse = foveal_qwen_sparse;
using RmsNorm = foveal_rms_norm;
using Rotary = foveal_rotary;
using Blocks = foveal_blocks;
using LocalStrided = foveal_local_strided;
using KVCacheOptions = foveal_kv_cache_options;
using DeviceInfo = foveal_device_info;
using DeviceOptions = foveal_device_options;
using Shape = std::vector<std::int64_t>;

namespace onnx {
using SparseAttention = foveal_onnx_sparse_attention;
using GroupQueryAttention = foveal_onnx_group_query_attention;
using Attention = foveal_onnx_attention;
using MultiHeadAttention = foveal_onnx_multi_head_attention;
}  // namespace onnx

class Error : public std::runtime_error {
 public:
  Error(foveal_status status, const std::string& message)
      : std::runtime_error(message), status_(status) {}
  [[nodiscard]] foveal_status status() const noexcept { return status_; }

 private:
  foveal_status status_;
};

namespace detail {

inline void check(foveal_status status) {
  if (status != FOVEAL_OK) throw Error(status, foveal_last_error());
}

// Calls a C function whose last argument receives a new handle.
template <class Handle, class Create, class... Arguments>
std::shared_ptr<Handle> own(void (*release)(Handle*), Create create, Arguments... arguments) {
  Handle* handle = nullptr;
  check(create(arguments..., &handle));
  return {handle, release};
}

inline const foveal_operation* header(Attend& attend) {
  return &(attend.operation = FOVEAL_ATTEND);
}
inline const foveal_operation* header(SummarizeMask& summarize) {
  return &(summarize.operation = FOVEAL_SUMMARIZE_MASK);
}
inline const foveal_operation* header(Merge& merge) { return &(merge.operation = FOVEAL_MERGE); }
inline const foveal_operation* header(Append& append) {
  return &(append.operation = FOVEAL_APPEND);
}
inline const foveal_operation* header(NormRotary& norm_rotary) {
  return &(norm_rotary.operation = FOVEAL_NORM_ROTARY);
}
inline const foveal_operation* header(CopyRows& copy) {
  return &(copy.operation = FOVEAL_COPY_ROWS);
}
inline const foveal_operation* header(Pool& pool) { return &(pool.operation = FOVEAL_POOL); }
inline const foveal_operation* header(Score& score) { return &(score.operation = FOVEAL_SCORE); }
inline const foveal_operation* header(TopK& top_k) { return &(top_k.operation = FOVEAL_TOP_K); }
inline const foveal_operation* header(Select& select) {
  return &(select.operation = FOVEAL_SELECT);
}
inline const foveal_operation* header(QwenSparse& step) {
  return &(step.operation = FOVEAL_QWEN_SPARSE);
}
inline const foveal_operation* header(onnx::SparseAttention& node) {
  return &(node.operation = FOVEAL_ONNX_SPARSE_ATTENTION);
}
inline const foveal_operation* header(onnx::GroupQueryAttention& node) {
  return &(node.operation = FOVEAL_ONNX_GROUP_QUERY_ATTENTION);
}
inline const foveal_operation* header(onnx::Attention& node) {
  return &(node.operation = FOVEAL_ONNX_ATTENTION);
}
inline const foveal_operation* header(onnx::MultiHeadAttention& node) {
  return &(node.operation = FOVEAL_ONNX_MULTI_HEAD_ATTENTION);
}

}  // namespace detail

// A dense tensor without memory, which is enough for `prepare` and `explain`.
inline Tensor tensor(foveal_dtype dtype, const Shape& shape) {
  if (shape.size() > FOVEAL_MAX_RANK) {
    throw Error(FOVEAL_ERROR_INVALID_ARGUMENT,
                "a tensor has " + std::to_string(shape.size()) + " axes, and the limit is 4");
  }
  Tensor result{};
  result.dtype = dtype;
  result.rank = static_cast<std::uint32_t>(shape.size());
  std::ranges::copy(shape, std::begin(result.shape));
  return result;
}

// A dense tensor in host memory, for `Device::run`. Const memory cannot be an output.
template <class Element>
Tensor tensor(Element* host, foveal_dtype dtype, const Shape& shape) {
  Tensor result = tensor(dtype, shape);
  result.host = host;
  if constexpr (std::is_const_v<Element>) result.flags = FOVEAL_TENSOR_READ_ONLY;
  return result;
}

inline Tensor tensor(float* host, const Shape& shape) {
  return tensor(host, FOVEAL_DTYPE_F32, shape);
}
inline Tensor tensor(const float* host, const Shape& shape) {
  return tensor(host, FOVEAL_DTYPE_F32, shape);
}
inline Tensor tensor(const std::int32_t* host, const Shape& shape) {
  return tensor(host, FOVEAL_DTYPE_I32, shape);
}
inline Tensor tensor(const std::int64_t* host, const Shape& shape) {
  return tensor(host, FOVEAL_DTYPE_I64, shape);
}

inline const Format& format_of(foveal_dtype dtype) {
  for (std::uint32_t index = 0; foveal_format_at(index) != nullptr; ++index) {
    if (foveal_format_at(index)->dtype == dtype) return *foveal_format_at(index);
  }
  throw Error(FOVEAL_ERROR_INVALID_ARGUMENT,
              "the dtype " + std::to_string(dtype) + " is no format of a cache");
}

// The last axis of K or V for a head size, and that of their scales. Only int8 has scales by row.
inline std::int64_t row_elements(const Format& format, std::int64_t head_dim) {
  return format.block_channels == 1 ? head_dim
                                    : head_dim / format.block_channels * format.block_bytes;
}
inline std::int64_t row_scales(const Format& format, std::int64_t head_dim) {
  const bool has_any = format.scales == FOVEAL_SCALES_PER_ROW && head_dim > 0;
  return has_any ? (head_dim - 1) / format.scale_channels + 1 : 0;
}

// Builds the tensors of `Blocks` in host memory.
class BlockLayout {
 public:
  static BlockLayout from_mask(const Tensor& mask, std::uint32_t block_size) {
    return BlockLayout(
        detail::own(foveal_release_block_layout, foveal_block_layout_from_mask, &mask, block_size));
  }
  static BlockLayout local_strided(LocalStrided recipe) {
    recipe.struct_size = sizeof recipe;
    return BlockLayout(
        detail::own(foveal_release_block_layout, foveal_block_layout_local_strided, &recipe));
  }

  // Valid while this layout lives.
  [[nodiscard]] const Blocks& blocks() const& { return *foveal_block_layout_blocks(handle_.get()); }
  const Blocks& blocks() && = delete;

 private:
  explicit BlockLayout(std::shared_ptr<foveal_block_layout> handle) : handle_(std::move(handle)) {}

  std::shared_ptr<foveal_block_layout> handle_;
};

inline bool is_cpu(const DeviceInfo& info) {
  return std::string_view(std::data(info.name)).starts_with("cpu");
}

class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(std::shared_ptr<foveal_buffer> handle) : handle_(std::move(handle)) {}

  void write(const void* source, std::uint64_t size_bytes, std::uint64_t offset_bytes = 0) const {
    detail::check(foveal_write_buffer(handle(), offset_bytes, source, size_bytes));
  }
  void read(void* destination, std::uint64_t size_bytes, std::uint64_t offset_bytes = 0) const {
    detail::check(foveal_read_buffer(handle(), offset_bytes, destination, size_bytes));
  }
  // A dense view, valid while this buffer lives.
  [[nodiscard]] Tensor tensor(foveal_dtype dtype, const Shape& shape,
                              std::uint64_t offset_bytes = 0) const& {
    Tensor result = foveal::tensor(dtype, shape);
    result.buffer = handle();
    result.offset_bytes = offset_bytes;
    return result;
  }
  Tensor tensor(foveal_dtype dtype, const Shape& shape, std::uint64_t offset_bytes = 0) && = delete;
  [[nodiscard]] foveal_buffer* handle() const { return handle_.get(); }

 private:
  std::shared_ptr<foveal_buffer> handle_;
};

class Binding {
 public:
  explicit Binding(std::shared_ptr<foveal_binding> handle) : handle_(std::move(handle)) {}
  [[nodiscard]] std::uint32_t slice_count() const { return foveal_slice_count(handle()); }
  [[nodiscard]] foveal_binding* handle() const { return handle_.get(); }

 private:
  std::shared_ptr<foveal_binding> handle_;
};

class Prepared {
 public:
  explicit Prepared(std::shared_ptr<foveal_prepared> handle) : handle_(std::move(handle)) {}

  [[nodiscard]] std::uint64_t scratch_bytes() const { return foveal_scratch_bytes(handle()); }
  template <class Operation>
  [[nodiscard]] Binding bind(Operation call, const Buffer& scratch = {},
                             std::uint64_t scratch_offset_bytes = 0) const {
    return Binding(detail::own(foveal_release_binding, foveal_bind, handle(), detail::header(call),
                               scratch.handle(), scratch_offset_bytes));
  }
  [[nodiscard]] foveal_prepared* handle() const { return handle_.get(); }

 private:
  std::shared_ptr<foveal_prepared> handle_;
};

class Recording {
 public:
  explicit Recording(std::shared_ptr<foveal_recording> handle) : handle_(std::move(handle)) {}

  void record(const Binding& binding) {
    detail::check(foveal_record(handle_.get(), binding.handle()));
  }
  void reset() { detail::check(foveal_reset_recording(handle_.get())); }
  // Returns the seconds that the calls took on the device.
  double run() {
    double seconds = 0;
    detail::check(foveal_run_recording(handle_.get(), &seconds));
    return seconds;
  }
  [[nodiscard]] foveal_recording* handle() const { return handle_.get(); }

 private:
  std::shared_ptr<foveal_recording> handle_;
};

class Device {
 public:
  explicit Device(std::shared_ptr<foveal_device> handle) : handle_(std::move(handle)) {}
  explicit Device(DeviceOptions options = {}) {
    options.struct_size = sizeof options;
    handle_ = detail::own(foveal_release_device, foveal_open_device, &options);
  }

  [[nodiscard]] DeviceInfo info() const {
    DeviceInfo info{};
    info.struct_size = sizeof info;
    detail::check(foveal_describe_device(handle(), &info));
    return info;
  }
  [[nodiscard]] Buffer create_buffer(std::uint64_t size_bytes) const {
    return Buffer(detail::own(foveal_release_buffer, foveal_create_buffer, handle(), size_bytes));
  }
  [[nodiscard]] Buffer adopt_memory(void* memory, std::uint64_t size_bytes) const {
    return Buffer(
        detail::own(foveal_release_buffer, foveal_adopt_memory, handle(), memory, size_bytes));
  }
  [[nodiscard]] Recording create_recording() const {
    return Recording(detail::own(foveal_release_recording, foveal_create_recording, handle()));
  }
  template <class Operation>
  [[nodiscard]] Prepared prepare(Operation signature) const {
    return Prepared(
        detail::own(foveal_release_prepared, foveal_prepare, handle(), detail::header(signature)));
  }
  template <class Operation>
  void run(Operation call) const {
    detail::check(foveal_run(handle(), detail::header(call)));
  }
  // Empty if the call can run.
  template <class Operation>
  [[nodiscard]] std::string why_not(Operation call) const {
    return foveal_can_run(handle(), detail::header(call)) == FOVEAL_OK ? "" : foveal_last_error();
  }
  template <class Operation>
  [[nodiscard]] std::string explain(Operation call) const {
    const char* text = nullptr;
    detail::check(foveal_explain(handle(), detail::header(call), &text));
    return text;
  }
  [[nodiscard]] foveal_device* handle() const { return handle_.get(); }

 private:
  std::shared_ptr<foveal_device> handle_;
};

// See foveal_graph.
class Graph {
 public:
  explicit Graph(const Device& device)
      : handle_(detail::own(foveal_release_graph, foveal_create_graph, device.handle())) {}

  template <class Operation>
  void capture(Operation call) {
    detail::check(foveal_capture(handle_.get(), detail::header(call)));
  }
  void replay() { detail::check(foveal_replay(handle_.get())); }
  [[nodiscard]] foveal_graph* handle() const { return handle_.get(); }

 private:
  std::shared_ptr<foveal_graph> handle_;
};

// See foveal_kv_cache. Copies of this object are the same cache.
class KVCache {
 public:
  KVCache(const Device& device, KVCacheOptions options) {
    options.struct_size = sizeof options;
    handle_ =
        detail::own(foveal_release_kv_cache, foveal_create_kv_cache, device.handle(), &options);
  }
  static KVCache load(const Device& device, const std::string& path) {
    return KVCache(foveal_load_kv_cache, device.handle(), path.c_str());
  }
  static KVCache deserialize(const Device& device, const void* bytes, std::uint64_t size_bytes) {
    return KVCache(foveal_deserialize_kv_cache, device.handle(), bytes, size_bytes);
  }

  [[nodiscard]] KVCacheOptions options() const {
    KVCacheOptions options{};
    options.struct_size = sizeof options;
    detail::check(foveal_describe_kv_cache(handle(), &options));
    return options;
  }
  void append(Append step) {
    detail::header(step);
    detail::check(foveal_kv_cache_append(handle_.get(), &step));
  }
  void attend(Attend call, const RmsNorm& norm = {}, const Rotary& rotary = {}) const {
    attend_from(0, call, norm, rotary);
  }
  void attend_from(std::int64_t first_key, Attend call, const RmsNorm& norm = {},
                   const Rotary& rotary = {}) const {
    detail::header(call);
    detail::check(foveal_kv_cache_attend_from(handle(), first_key, &call, &norm, &rotary));
  }
  [[nodiscard]] std::vector<std::int32_t> lengths() const {
    std::vector<std::int32_t> lengths(static_cast<std::size_t>(options().batch));
    detail::check(foveal_kv_cache_lengths(handle(), lengths.data(), lengths.size()));
    return lengths;
  }
  void truncate(const std::vector<std::int32_t>& lengths) {
    detail::check(foveal_kv_cache_truncate(handle_.get(), lengths.data(), lengths.size()));
  }
  void reorder(const std::vector<std::int32_t>& entries) {
    detail::check(foveal_kv_cache_reorder(handle_.get(), entries.data(), entries.size()));
  }
  void read(const Tensor& k, const Tensor& v) const {
    detail::check(foveal_kv_cache_read(handle(), &k, &v));
  }
  void grow(std::int64_t capacity) { detail::check(foveal_kv_cache_grow(handle_.get(), capacity)); }
  // With memory of its own. No sequences stand for all.
  [[nodiscard]] KVCache copy(const std::vector<std::int32_t>& entries = {},
                             std::int64_t first_key = 0, std::int64_t capacity = 0) const {
    return KVCache(foveal_copy_kv_cache, handle(), entries.empty() ? nullptr : entries.data(),
                   entries.size(), first_key, capacity);
  }
  void save(const std::string& path) const {
    detail::check(foveal_save_kv_cache(handle(), path.c_str()));
  }
  [[nodiscard]] std::vector<char> serialize() const {
    std::uint64_t size_bytes = 0;
    detail::check(foveal_serialize_kv_cache(handle(), nullptr, &size_bytes));
    std::vector<char> bytes(static_cast<std::size_t>(size_bytes));
    detail::check(foveal_serialize_kv_cache(handle(), bytes.data(), &size_bytes));
    return bytes;
  }
  [[nodiscard]] foveal_kv_cache* handle() const { return handle_.get(); }

 private:
  template <class... Parameters, class... Arguments>
  explicit KVCache(foveal_status (*create)(Parameters...), Arguments... arguments)
      : handle_(detail::own(foveal_release_kv_cache, create, arguments...)) {}

  std::shared_ptr<foveal_kv_cache> handle_;
};

// What the bits of a status word mean. Empty for zero.
inline std::string describe_faults(std::uint32_t faults) {
  const char* text = nullptr;
  detail::check(foveal_describe_faults(faults, &text));
  return text;
}

// Best first.
inline std::vector<DeviceInfo> devices() {
  std::uint32_t count = 0;
  detail::check(foveal_count_devices(&count));
  std::vector<DeviceInfo> infos(count);
  for (std::uint32_t index = 0; index < count; ++index) {
    infos[index].struct_size = sizeof(DeviceInfo);
    detail::check(foveal_describe_listed_device(index, &infos[index]));
  }
  return infos;
}

}  // namespace foveal
