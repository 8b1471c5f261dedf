#include "wgsl/header.hpp"

#include <array>
#include <vector>

#include "core/text.hpp"

namespace foveal::wgsl {
namespace {

using core::format;

struct Width {
  const char* name;
  const char* type;
  Element element;
  std::uint32_t words;
};

constexpr std::array<Width, 4> widths{{{"vector", "vec4u", Element::vector, 4},
                                       {"pair", "vec2u", Element::pair, 2},
                                       {"word", "u32", Element::word, 1},
                                       {"", "atomic<u32>", Element::atomic_word, 1}}};

const Width& width_of(const StorageBinding& binding) {
  return widths.at(static_cast<std::size_t>(binding.element));
}

// Chunks in a binding of words are moved word by word.
bool serves(const StorageBinding& binding, const Width& width) {
  const std::uint32_t words = width_of(binding).words;
  return words == width.words || (words == 1 && binding.holds_chunks);
}

// The elements of a binding that make up element `index` of a width.
std::vector<std::string> places_in(const StorageBinding& binding, std::size_t number,
                                   const Width& width) {
  if (width_of(binding).words == width.words) return {format("binding_{}[index]", number)};
  std::vector<std::string> places(width.words);
  for (std::uint32_t word = 0; word < width.words; ++word)
    places[word] = format("binding_{}[{} * index + {}]", number, width.words, word);
  return places;
}

std::string load_from(const StorageBinding& binding, std::size_t number, const Width& width) {
  if (!serves(binding, width)) return {};
  std::vector<std::string> loads = places_in(binding, number, width);
  if (binding.element == Element::atomic_word) {
    for (std::string& load : loads) load = format("atomicLoad(&{})", load);
  }
  return format("return {}({});", width.type, core::join(loads, ", "));
}

std::string store_to(const StorageBinding& binding, std::size_t number, const Width& width) {
  if (!serves(binding, width) || !binding.is_written) return {};
  std::vector<std::string> stores = places_in(binding, number, width);
  for (std::size_t word = 0; word < stores.size(); ++word) {
    const std::string value = stores.size() == 1 ? "bits" : format("bits[{}]", word);
    stores[word] = binding.element == Element::atomic_word
                       ? format("atomicStore(&{}, {});", stores[word], value)
                       : format("{} = {};", stores[word], value);
  }
  return core::join(stores, " ");
}

std::string change_in(const StorageBinding& binding, std::size_t number) {
  if (binding.element != Element::atomic_word) return {};
  return format(
      "if cleared != 0 {{ atomicAnd(&binding_{0}[index], ~cleared); }} "
      "atomicOr(&binding_{0}[index], "
      "bits);",
      number);
}

// `statement` gives nothing for a binding that the function is never called on.
template <class Statement>
std::string function_over(const BindingLayout& layout, const std::string& signature,
                          const std::string& otherwise, Statement statement) {
  std::string cases;
  for (std::size_t number = 0; number < layout.bindings.size(); ++number) {
    const std::string body = statement(layout.bindings[number], number);
    if (!body.empty()) cases += format("    case {}u: {{ {} }}\n", number, body);
  }
  return format("fn {} {{\n  switch binding {{\n{}    default: {{ {} }}\n  }}\n}}\n", signature,
                cases, otherwise);
}

std::string access_functions(const BindingLayout& layout) {
  std::string text = function_over(
      layout, "change_word(binding: u32, index: u32, cleared: u32, bits: u32)", "", change_in);
  for (const Width& width : widths) {
    if (width.element == Element::atomic_word) continue;
    text += function_over(
        layout, format("load_{}(binding: u32, index: u32) -> {}", width.name, width.type),
        format("return {}();", width.type), [&](const StorageBinding& binding, std::size_t number) {
          return load_from(binding, number, width);
        });
    text += function_over(
        layout, format("store_{}(binding: u32, index: u32, bits: {})", width.name, width.type), "",
        [&](const StorageBinding& binding, std::size_t number) {
          return store_to(binding, number, width);
        });
  }
  return text;
}

std::string directives_of(const plan::Pipeline& pipeline) {
  if (pipeline.shader == plan::Shader::decode_subgroup) return "enable subgroups;\n";
  if (pipeline.operands == FOVEAL_DTYPE_NONE) return {};
  // The analysis cannot see that a subgroup's own number is the same in all its lanes.
  return format(
      "{}enable subgroups;\nenable chromium_experimental_subgroup_matrix;\n"
      "diagnostic(off, chromium.subgroup_matrix_uniformity);\n",
      pipeline.operands == FOVEAL_DTYPE_F16 ? "enable f16;\n" : "");
}

}  // namespace

Numbers numbers_of(const plan::Constants& constants) {
  return {
#define CONSTANT(id, NAME, name) {#NAME, constants.name},
#include "plan/interface/constants.inc"
#include "plan/interface/wgsl_constants.inc"
#undef CONSTANT
  };
}

std::string header_of(const plan::Pipeline& pipeline, const BindingLayout& layout) {
  std::string text = directives_of(pipeline);
  for (const auto& [name, value] : numbers_of(pipeline.constants))
    text += format("const {} = {}u;\n", name, value);
  for (const TensorRef& tensor_ref : layout.tensor_refs) {
    if (tensor_ref.name.empty()) continue;
    text += format("const {} = TensorRef({}, {}, {});\n", tensor_ref.name, tensor_ref.binding,
                   int{tensor_ref.format}, tensor_ref.is_vectorized);
  }
  for (std::size_t number = 0; number < layout.bindings.size(); ++number) {
    const StorageBinding& binding = layout.bindings[number];
    text += format("@group(0) @binding({}) var<storage, {}> binding_{}: array<{}>;\n", number + 1,
                   binding.is_writable ? "read_write" : "read", number, width_of(binding).type);
  }
  return text + access_functions(layout);
}

}  // namespace foveal::wgsl
