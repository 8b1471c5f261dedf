// Records attention into the command buffers of one of ggml's back ends.
#include <cstring>
#include <exception>
#include <iterator>
#include <map>
#include <set>
#include <utility>

#include "attend.hpp"
#include "device.hpp"
#include "summaries.hpp"

namespace foveal_ggml {
namespace {

using Buffer = std::shared_ptr<foveal_buffer>;

using Stage = vk::PipelineStageFlagBits;

void show_writes(vk::CommandBuffer commands, Stage reader, vk::AccessFlagBits access) {
  commands.pipelineBarrier(Stage::eComputeShader, reader, {},
                           vk::MemoryBarrier(vk::AccessFlagBits::eShaderWrite, access), {}, {});
}

// ggml submits only between nodes, and one node over a long prompt can outlast the watchdog.
struct Slices {
  ggml_backend_vk_context* backend;
  vk_context* commands;
  std::exception_ptr failure = nullptr;
  std::size_t count = 1;

  [[nodiscard]] VkCommandBuffer current() const { return (*commands)->s->buffer->buf; }

  void submit() const {
    vk_context_struct& pending = **commands;
    for (const auto& copy : std::exchange(pending.in_memcpys, {}))
      std::memcpy(copy.dst, copy.src, copy.n);
    for (const auto& fill : std::exchange(pending.memsets, {}))
      std::memset(fill.dst, static_cast<int>(fill.val), fill.n);
    ggml_vk_ctx_end(*commands);
    ggml_vk_submit(*commands, {});
    backend->submit_pending = true;
    ggml_vk_ctx_begin(backend->device, *commands);
  }

  static VkCommandBuffer next(void* user_data, VkCommandBuffer /*commands*/) {
    auto& self = *static_cast<Slices*>(user_data);
    try {
      self.submit();
      ++self.count;
      return self.current();
    } catch (...) {
      self.failure = std::current_exception();
      return VK_NULL_HANDLE;
    }
  }
};

}  // namespace

class Backend {
 public:
  explicit Backend(ggml_backend_vk_context& context)
      : context_(&context), device_(context.device->foveal), summaries_(device_->handle()) {
    foveal_vulkan_recorder* recorder = nullptr;
    check(foveal_vulkan_create_recorder(device_->handle(), &recorder));
    recorder_.reset(recorder, foveal_vulkan_release_recorder);
  }
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  ~Backend() {
    GGML_LOG_DEBUG(
        "ggml_vulkan: Foveal ran %zu of %zu attention nodes, in %zu slices, with %zu summaries of "
        "masks\n",
        own_nodes_, nodes_, slices_, summarized_masks_);
  }

  bool record(vk_context& commands, const ggml_cgraph& graph, int index) {
    const ggml_tensor& node = *graph.nodes[index];
    ++nodes_;
    if (unknown_type(node) != nullptr) return false;
    foveal_attend call = attend_of(node, [&](const ggml_tensor& tensor) { return locate(tensor); });
    if (call.mask_factors.dtype != FOVEAL_DTYPE_NONE)
      call.mask_factors.buffer = slopes(call.mask_factors.shape[0], max_bias_of(node));
    if (call.status.dtype != FOVEAL_DTYPE_NONE) call.status.buffer = status();

    Slices slices{context_, &commands};
    foveal_status result = FOVEAL_OK;
    if (const auto first = summaries_.provide(graph, index, call)) {
      result = foveal_vulkan_record_call(recorder_.get(), slices.current(), &first->operation,
                                         nullptr, nullptr);
      show_writes(slices.current(), Stage::eComputeShader, vk::AccessFlagBits::eShaderRead);
      ++summarized_masks_;
    }
    if (result == FOVEAL_OK)
      result = foveal_vulkan_record_call(recorder_.get(), slices.current(), &call.operation,
                                         Slices::next, &slices);
    if (slices.failure) std::rethrow_exception(slices.failure);
    // Only a node that Foveal refuses in `supports_op` too is sure to suit ggml's kernels.
    if (result != FOVEAL_OK && !device_->can_run(node)) {
      summaries_.forget(node);
      return false;
    }
    check(result);
    if (call.status.buffer != nullptr)
      show_writes(slices.current(), Stage::eHost, vk::AccessFlagBits::eHostRead);
    ++own_nodes_;
    slices_ += slices.count;
    return true;
  }

  void finish() {
    check(foveal_vulkan_reset_recorder(recorder_.get()));
    summaries_.reset();
    buffers_in_use_.clear();
    for (auto entry = buffers_.begin(); entry != buffers_.end();)
      entry = entry->first.expired() ? buffers_.erase(entry) : std::next(entry);
    if (!status_) return;
    const std::uint32_t faults = *static_cast<const std::uint32_t*>(status_->ptr);
    if (faults == 0) return;
    const char* text = nullptr;
    check(foveal_describe_faults(faults, &text));
    GGML_ABORT("ggml_vulkan: a mask shows more keys than its node's n_kv_max: %s", text);
  }

 private:
  // Once for each, as Foveal finds V inside K, and a repeated call, by their buffers.
  foveal_buffer* adopted(const vk_buffer& own) {
    buffers_in_use_.insert(own);
    Buffer& buffer = buffers_[own];
    if (!buffer) {
      foveal_buffer* made = nullptr;
      check(foveal_vulkan_adopt_buffer(device_->handle(), own->buffer, own->size / 4 * 4, &made));
      buffer.reset(made, foveal_release_buffer);
    }
    return buffer.get();
  }

  Place locate(const ggml_tensor& tensor) {
    // This starts early, where a descriptor may, and ends with the tensor.
    const vk_subbuffer range = ggml_vk_tensor_subbuffer(context_, &tensor, true);
    return {adopted(range.buffer), range.offset + range.size - ggml_nbytes(&tensor)};
  }

  foveal_buffer* slopes(std::int64_t heads, float max_bias) {
    Buffer& kept = slopes_[{heads, max_bias}];
    if (!kept) {
      const std::vector<float> values = alibi_slopes(heads, max_bias);
      const std::size_t size_bytes = values.size() * sizeof(float);
      Buffer buffer = create_buffer(device_->handle(), size_bytes);
      check(foveal_write_buffer(buffer.get(), 0, values.data(), size_bytes));
      kept = std::move(buffer);
    }
    return kept.get();
  }

  foveal_buffer* status() {
    if (!status_) {
      using Memory = vk::MemoryPropertyFlagBits;
      status_ = ggml_vk_create_buffer_check(context_->device, sizeof(std::uint32_t),
                                            Memory::eHostVisible | Memory::eHostCoherent);
      std::memset(status_->ptr, 0, status_->size);
    }
    return adopted(status_);
  }

  ggml_backend_vk_context* context_;
  std::shared_ptr<Device> device_;
  MaskSummaries summaries_;
  std::shared_ptr<foveal_vulkan_recorder> recorder_;
  std::map<vk_buffer::weak_type, Buffer, std::owner_less<>> buffers_;
  std::set<vk_buffer> buffers_in_use_;  // By the unfinished work.
  std::map<std::pair<std::int64_t, float>, Buffer> slopes_;
  vk_buffer status_;
  std::size_t nodes_ = 0, own_nodes_ = 0, slices_ = 0, summarized_masks_ = 0;
};

bool record(ggml_backend_vk_context& backend, vk_context& commands, const ggml_cgraph& graph,
            int index) {
  if (!backend.device->foveal) return false;
  if (!backend.foveal) backend.foveal = std::make_shared<Backend>(backend);
  return backend.foveal->record(commands, graph, index);
}

void finish(ggml_backend_vk_context& backend) {
  if (backend.foveal) backend.foveal->finish();
}

}  // namespace foveal_ggml
