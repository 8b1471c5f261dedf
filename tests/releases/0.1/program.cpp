// A program of release 0.1, which passes each struct that carries its size. It is built against
// that release's headers, and against today's. Neither it nor they may change.
#include <foveal/vulkan.h>
#include <foveal/webgpu.h>

#include <array>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <foveal/qwen.hpp>

namespace {

using foveal::tensor;
using Floats = std::vector<float>;
using Integers = std::vector<std::int32_t>;

void expect(bool holds, const std::string& what) {
  if (!holds) throw std::runtime_error(what);
}

void expect_ok(foveal_status status) { expect(status == FOVEAL_OK, foveal_last_error()); }

// Whatever lies after a struct in memory is none of the library's business.
template <class Struct>
struct Guarded {
  static constexpr std::uint64_t junk = ~std::uint64_t{0};

  Struct value;
  std::array<std::uint64_t, 4> after{junk, junk, junk, junk};
};

// The last query sits at the last of four keys, and is zero. So it gets the mean of the values.
class Program {
 public:
  Program() : device_(open()) {
    for (std::size_t index = 0; index < values_.size(); ++index)
      values_[index] = std::floor(static_cast<float>(index) / channels);
  }

  void describe() const {
    Guarded<foveal_device_info> info{{.struct_size = sizeof(foveal_device_info)}};
    expect_ok(foveal_describe_device(device_.handle(), &info.value));
    expect(foveal::is_cpu(info.value), "the device's name");
    expect(info.after == decltype(info){}.after, "bytes after foveal_device_info were written");
  }

  void attend_and_merge() {
    Floats lse(1);
    const foveal::Attend attend{.operation = FOVEAL_ATTEND,
                                .q = rows(zeros_, 1),
                                .k = rows(zeros_),
                                .v = rows(values_),
                                .out = rows(out_, 1),
                                .lse = tensor(lse.data(), {1, 1, 1}),
                                .tuning = {.key_splits = 1}};
    run(attend, 1.5, "attend");
    Floats part = out_;
    const foveal::Tensor output = rows(part, 1);
    run(foveal::Merge{FOVEAL_MERGE, 1, &output, &attend.lse, rows(out_, 1)}, 1.5, "merge");
  }

  void write_rows() {
    const Floats twos(channels, 2);
    const foveal::Tensor row = tensor(twos.data(), {1, 1, 1, channels});
    run(foveal::Append{.operation = FOVEAL_APPEND, .k = row, .k_cache = rows(out_, 1)}, 2,
        "append");
    run(foveal::NormRotary{.operation = FOVEAL_NORM_ROTARY,
                           .x = row,
                           .out = rows(out_, 1),
                           .norm = {tensor(twos.data(), {channels})}},
        2, "norm_rotary");
    run(foveal::Pool{FOVEAL_POOL, hidden(values_), hidden(out_, 1), keys}, 1.5, "pool");
  }

  void select() {
    Floats ones(channels, 1);
    Floats scores(keys);
    Integers best(1);
    const foveal::Tensor query = rows(ones, 1);
    run(foveal::Score{FOVEAL_SCORE, query, hidden(values_), tensor(scores.data(), {1, 1, keys})});
    expect(scores == Floats{0, channels, 2 * channels, 3 * channels}, "score");
    run(foveal::TopK{FOVEAL_TOP_K, tensor(scores.data(), {1, keys}),
                     tensor(best.data(), FOVEAL_DTYPE_I32, {1, 1})});
    expect(std::exchange(best[0], 0) == 3, "top_k");
    run(foveal::Select{FOVEAL_SELECT, query, hidden(values_),
                       tensor(best.data(), FOVEAL_DTYPE_I32, {1, 1, 1, 1}), 1});
    expect(best[0] == 3, "select");
  }

  void run_onnx() {
    run(foveal::onnx::Attention{.operation = FOVEAL_ONNX_ATTENTION,
                                .q = rows(zeros_, 1),
                                .k = rows(zeros_),
                                .v = rows(values_),
                                .y = rows(out_, 1)},
        1.5, "Attention");

    // Its new value, of zero, takes the place of the last.
    Floats past_key = zeros_;
    Floats past_value = values_;
    const auto decoder = [&](auto node) {
      node.query = node.key = node.value = hidden(zeros_, 1);
      node.past_key = rows(past_key);
      node.past_value = rows(past_value);
      node.total_sequence_length = keys;
      node.output = hidden(out_, 1);
      node.num_heads = node.kv_num_heads = 1;
      return node;
    };
    const Integers numbers{0, 1, keys - 1, keys};
    run(decoder(foveal::onnx::GroupQueryAttention{.operation = FOVEAL_ONNX_GROUP_QUERY_ATTENTION,
                                                  .seqlens_k = tensor(&numbers[2], {1})}),
        0.75, "GroupQueryAttention");

    const Guarded<foveal_local_strided> recipe{{sizeof(foveal_local_strided), 16, keys, 1}};
    foveal_block_layout* layout = nullptr;
    expect_ok(foveal_block_layout_local_strided(&recipe.value, &layout));
    run(decoder(foveal::onnx::SparseAttention{
            .operation = FOVEAL_ONNX_SPARSE_ATTENTION,
            .block_row_indices = foveal_block_layout_blocks(layout)->row_offsets,
            .block_col_indices = foveal_block_layout_blocks(layout)->columns,
            .key_total_sequence_lengths = tensor(&numbers[3], {1}),
            .sparse_block_size = 16}),
        0.75, "SparseAttention");
    foveal_release_block_layout(layout);
  }

  void keep_caches() {
    const Guarded<foveal_kv_cache_options> options{
        {sizeof(foveal_kv_cache_options), 1, 1, keys, channels}};
    foveal_kv_cache* cache = nullptr;
    expect_ok(foveal_create_kv_cache(device_.handle(), &options.value, &cache));
    const Guarded<foveal_append> step{{FOVEAL_APPEND, rows(zeros_), rows(values_)}};
    expect_ok(foveal_kv_cache_append(cache, &step.value));
    const Guarded<foveal_attend> call{
        {.operation = FOVEAL_ATTEND, .q = rows(zeros_, 1), .out = rows(out_, 1)}};
    expect_ok(foveal_kv_cache_attend(cache, &call.value, nullptr, nullptr));
    expect_out(1.5, "KVCache");
    foveal_release_kv_cache(cache);

    foveal::QwenSparseLayer layer(
        device_,
        {.kv_heads = 1, .capacity = keys, .head_dim = channels, .index_head_dim = channels});
    Floats all(values_.size());
    layer.step({.q = rows(zeros_),
                .k = rows(zeros_),
                .v = rows(values_),
                .index_q = rows(zeros_),
                .index_k = hidden(zeros_),
                .out = rows(all)});
    expect(all.back() == 1.5, "QwenSparseLayer");
  }

  // Without handles they fail, but only after their struct has been read.
  static void adopt() {
    foveal_device* device = nullptr;
    const auto expect_read = [](foveal_status status) {
      expect(status == FOVEAL_ERROR_INVALID_ARGUMENT &&
                 std::strstr(foveal_last_error(), "struct_size") == nullptr,
             foveal_last_error());
    };
    const Guarded<foveal_vulkan_host> vulkan{{sizeof(foveal_vulkan_host)}};
    expect_read(foveal_vulkan_adopt_device(&vulkan.value, nullptr, &device));
    const Guarded<foveal_webgpu_host> webgpu{{sizeof(foveal_webgpu_host)}};
    expect_read(foveal_webgpu_adopt_device(&webgpu.value, nullptr, &device));
  }

 private:
  static constexpr std::int32_t keys = 4;
  static constexpr std::int32_t channels = 16;

  static foveal::Device open() {
    const Guarded<foveal_device_options> options{{sizeof(foveal_device_options), "cpu"}};
    foveal_device* device = nullptr;
    expect_ok(foveal_open_device(&options.value, &device));
    return foveal::Device(std::shared_ptr<foveal_device>(device, foveal_release_device));
  }

  static foveal::Tensor rows(Floats& numbers, std::int64_t tokens = keys) {
    return tensor(numbers.data(), {1, 1, tokens, channels});
  }
  static foveal::Tensor hidden(Floats& numbers, std::int64_t tokens = keys) {
    return tensor(numbers.data(), {1, tokens, channels});
  }

  template <class Operation>
  void run(const Operation& operation) const {
    const Guarded<Operation> guarded{operation};
    expect_ok(foveal_run(device_.handle(), &guarded.value.operation));
  }
  template <class Operation>
  void run(const Operation& operation, float result, const char* name) {
    out_.back() = NAN;
    run(operation);
    expect_out(result, name);
  }
  void expect_out(float result, const char* name) const {
    expect(std::abs(out_.back() - result) < 1e-5F, name);
  }

  foveal::Device device_;
  Floats zeros_ = Floats(std::size_t{keys} * channels);
  Floats values_ = zeros_;
  Floats out_ = Floats(channels);
};

}  // namespace

int main() {
  try {
    Program program;
    program.describe();
    program.attend_and_merge();
    program.write_rows();
    program.select();
    program.run_onnx();
    program.keep_caches();
    Program::adopt();
  } catch (const std::exception& error) {
    static_cast<void>(std::fprintf(stderr, "Failed: %s\n", error.what()));
    return 1;
  }
}
