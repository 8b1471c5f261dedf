#include "commands/run_inputs.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <cfloat>
#include <ranges>
#include <utility>

#include "files/names.hpp"
#include "files/npy.hpp"
#include "files/safetensors.hpp"

namespace foveal::cli {
namespace {

using files::Array;

enum class Kind : std::uint8_t {
  required_rows,  // These two follow --layout.
  rows,
  per_sequence,  // One number stands for all.
  other,
};

struct Input {
  const char* name;
  Tensor& (*place)(Attend&);
  Kind kind;
  // Only names under which others mean the very same. So not ONNX's seqlens_k, which is one less,
  // or PyTorch's key_padding_mask, whose true hides a key.
  std::array<std::string_view, 7> spellings;

  [[nodiscard]] std::string flag() const {
    std::string text = core::format("--{}", name);
    std::ranges::replace(text, '_', '-');
    return text;
  }
};

template <auto member>
Tensor& of_call(Attend& attend) {
  return attend.*member;
}

template <auto member>
Tensor& of_blocks(Attend& attend) {
  return attend.blocks.*member;
}

// clang-format off
constexpr auto known_inputs = std::to_array<Input>({
    {"q", of_call<&Attend::q>, Kind::required_rows, {"query", "queries", "query_states"}},
    {"k", of_call<&Attend::k>, Kind::required_rows, {"key", "keys", "key_states", "k_cache", "key_cache"}},
    {"v", of_call<&Attend::v>, Kind::required_rows, {"value", "values", "value_states", "v_cache", "value_cache"}},
    {"gate", of_call<&Attend::gate>, Kind::rows, {"output_gate"}},
    {"mask", of_call<&Attend::mask>, Kind::other, {"attn_mask", "attention_mask", "attn_bias", "attention_bias"}},
    {"alibi_slopes", of_call<&Attend::alibi_slopes>, Kind::other, {"alibi_slope"}},
    {"sinks", of_call<&Attend::sinks>, Kind::other, {"sink", "attn_sink", "attention_sinks", "head_sink", "learnable_sink", "s_aux"}},
    {"kv_lengths", of_call<&Attend::kv_lengths>, Kind::per_sequence, {"kv_length", "kv_lens", "cache_seqlens", "seqused_k", "nonpad_kv_seqlen"}},
    {"q_lengths", of_call<&Attend::q_lengths>, Kind::per_sequence, {"q_length", "q_lens", "seqused_q"}},
    {"query_offsets", of_call<&Attend::query_offsets>, Kind::per_sequence, {"query_offset", "q_offsets", "q_offset"}},
    {"q_starts", of_call<&Attend::q_starts>, Kind::other, {"cu_seqlens_q", "query_start_loc", "qo_indptr"}},
    {"kv_starts", of_call<&Attend::kv_starts>, Kind::other, {"cu_seqlens_k", "cu_seqlens_kv"}},
    {"key_ranges", of_call<&Attend::key_ranges>, Kind::other, {"key_range"}},
    {"mask_factors", of_call<&Attend::mask_factors>, Kind::other, {"mask_factor"}},
    {"page_table", of_call<&Attend::page_table>, Kind::other, {"block_table", "block_tables"}},
    {"indices", of_call<&Attend::indices>, Kind::other, {"topk_indices"}},
    {"row_offsets", of_blocks<&Blocks::row_offsets>, Kind::other, {"block_row_indices", "crow_indices"}},
    {"columns", of_blocks<&Blocks::columns>, Kind::other, {"block_col_indices", "col_indices"}},
});
// clang-format on

// The same for attn_mask, attnMask and Attn-Mask.
std::string folded(std::string_view name) {
  std::string letters;
  for (const char letter : name) {
    if (letter != '_' && letter != '-' && letter != ' ')
      letters += static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  return letters;
}

bool spells(const std::string& name, const Input& input) {
  const std::string letters = folded(name);
  return !letters.empty() && (letters == folded(input.name) ||
                              std::ranges::count(input.spellings, letters, folded) != 0);
}

bool is_in(const auto& names, const std::string& name) {
  return std::ranges::find(names, name) != std::ranges::end(names);
}

class InputReader {
 public:
  explicit InputReader(const RunArguments& arguments) : arguments_(arguments) {
    if (!arguments.input.empty()) file_.emplace(arguments.input);
    if (file_) inputs_.unused = file_->names();
    for (const std::string& name : arguments.ignored) {
      core::require(is_in(inputs_.unused, name), "--ignore is {:?}, but no file has that tensor",
                    name);
    }
  }

  RunInputs read_all() && {
    for (const Input& input : known_inputs) {
      if (const std::string& source = arguments_.sources.at(input.name); !source.empty()) {
        read(input, source);
      } else if (const std::optional<std::string> name = find(input)) {
        read(input, *name);
        refuse_padding_mask(input, *name);
      } else if (input.kind == Kind::required_rows) {
        if (file_) file_->require(input.name);
        core::fail(FOVEAL_ERROR_INVALID_ARGUMENT,
                   "{0} is missing: name a safetensors file, or a .npy file with --{0}",
                   input.name);
      }
    }
    return std::move(inputs_);
  }

 private:
  [[nodiscard]] std::optional<std::string> find(const Input& input) const {
    if (!file_) return {};
    std::optional<std::string> found;
    for (const std::string& name : file_->names()) {
      // A flag has given it another part. K and V can be one tensor, though.
      const bool is_taken =
          input.kind != Kind::required_rows && is_in(arguments_.sources | std::views::values, name);
      if (!spells(name, input) || is_taken || is_in(arguments_.ignored, name)) continue;
      core::require(!found, "{}: {:?} and {:?} are both names for {}; choose one with {}",
                    arguments_.input, found.value_or(""), name, input.name, input.flag());
      found = name;
    }
    return found;
  }

  void read(const Input& input, const std::string& source) {
    // A pipe can be read only once.
    const auto [earlier, is_new] = readers_.try_emplace(source, input.name);
    inputs_.arrays[input.name] = is_new ? read_source(source) : inputs_.arrays.at(earlier->second);
  }

  Array read_source(const std::string& source) {
    std::error_code ignored;
    const bool may_be_a_file = files::has_ending(source, ".npy") ||
                               std::filesystem::exists(store::path_from(source), ignored);
    if (!file_ || (may_be_a_file && !file_->contains(source))) return files::read_npy(source);
    std::erase(inputs_.unused, source);
    return file_->read(source);
  }

  // A tokenizer's [batch, keys] of ones and zeros has this name too, and can pass for a mask.
  void refuse_padding_mask(const Input& input, const std::string& name) const {
    const Array& mask = inputs_.arrays.at(input.name);
    const Shape& q_shape = inputs_.arrays.at("q").shape;
    if (folded(name) != "attentionmask" || mask.shape.size() != 2 || q_shape.empty()) return;
    const bool is_alike_either_way = q_shape[0] == 1 && mask.dtype == FOVEAL_DTYPE_BOOL;
    core::require(
        mask.shape[0] != q_shape[0] || is_alike_either_way,
        "{}: {:?} may be a tokenizer's [batch, keys]. Save that as booleans of [batch, 1, 1, "
        "keys], or name it with --mask if it is [queries, keys]",
        arguments_.input, name);
  }

  const RunArguments& arguments_;
  std::optional<files::SafetensorsFile> file_;
  std::map<std::string, const char*> readers_;  // The first input that each source was read for.
  RunInputs inputs_;
};

Tensor view_for(const Input& input, const RunInputs& inputs, const RunArguments& arguments) {
  const Array& array = inputs.arrays.at(input.name);
  // Masks are often filled with the lowest double, and -inf means the same to them.
  core::require(!array.had_values_below_f32 || input.place == of_call<&Attend::mask>,
                "{} holds a value below the range of f32", input.name);
  Tensor view = array.view();
  if (input.kind == Kind::required_rows || input.kind == Kind::rows) {
    const bool is_cached = input.place == of_call<&Attend::k> || input.place == of_call<&Attend::v>;
    if (inputs.arrays.contains(is_cached ? "kv_starts" : "q_starts")) return view;
    core::require(view.rank == 4, "{} has the shape [{}], but must have the four axes {}",
                  input.name, core::join(array.shape, ", "), arguments.layout);
    return heads_first(view, arguments);
  }
  if (input.kind == Kind::per_sequence && (array.shape.empty() || array.shape == Shape{1})) {
    view.rank = 1;
    const auto starts = inputs.arrays.find("q_starts");
    const bool is_packed = starts != inputs.arrays.end() && starts->second.shape.size() == 1;
    view.shape[0] = is_packed ? starts->second.shape[0] - 1 : inputs.arrays.at("q").view().shape[0];
    view.strides[0] = 0;
    view.flags = FOVEAL_TENSOR_EXACT_STRIDES;
  }
  return view;
}

}  // namespace

std::vector<std::string> input_names() {
  std::vector<std::string> names(known_inputs.size());
  std::ranges::transform(known_inputs, names.begin(), &Input::name);
  return names;
}

RunInputs read_inputs(const RunArguments& arguments) { return InputReader(arguments).read_all(); }

Attend describe_call(const RunArguments& arguments, const RunInputs& inputs) {
  Attend attend = arguments.options;
  for (const Input& input : known_inputs) {
    if (inputs.arrays.contains(input.name))
      input.place(attend) = view_for(input, inputs, arguments);
  }
  for (const char* name : {"row_offsets", "columns"}) {
    core::require(attend.blocks.block_size != 0 || !inputs.arrays.contains(name),
                  "{} is given, but --block-size is not", name);
  }
  const bool has_offsets = inputs.arrays.contains("query_offsets");
  core::require(!arguments.query_offset || !has_offsets,
                "--query-offset is given, and so is a tensor of query offsets");
  if (arguments.query_offset || has_offsets) attend.alignment = FOVEAL_ALIGN_TO_OFFSET;
  attend.query_offset = arguments.query_offset.value_or(0);
  if (arguments.scale) attend.scale = *arguments.scale != 0 ? *arguments.scale : FLT_MIN;
  return attend;
}

Tensor heads_first(Tensor tensor, const RunArguments& arguments) {
  if (arguments.layout == "bshd" && tensor.rank == 4) {
    std::swap(tensor.shape[1], tensor.shape[2]);
    std::swap(tensor.strides[1], tensor.strides[2]);
  }
  return tensor;
}

}  // namespace foveal::cli
