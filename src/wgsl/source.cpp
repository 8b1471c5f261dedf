#include "wgsl/source.hpp"

#include <algorithm>
#include <array>
#include <string_view>

#include "core/error.hpp"
#include "wgsl/header.hpp"
#include "wgsl/unrolling.hpp"

namespace foveal::wgsl {
namespace {

struct File {
  std::string_view name, text;
};

constexpr auto files = std::to_array<File>({
#include "wgsl_files.inc"
});

// The order of declarations does not matter in WGSL, so each file is added once, as it is met.
std::string with_included_files(std::vector<std::string> names) {
  constexpr std::string_view directive = "#include \"";
  std::string whole;
  for (std::size_t next = 0; next < names.size(); ++next) {
    const auto file = std::ranges::find(files, names[next], &File::name);
    if (file == files.end()) core::fail(FOVEAL_ERROR_INTERNAL, "there is no file {}", names[next]);
    std::string_view rest = file->text;
    for (std::size_t at = rest.find(directive); at != std::string_view::npos;
         at = rest.find(directive)) {
      whole += rest.substr(0, at);
      rest.remove_prefix(at + directive.size());
      const std::string_view name = rest.substr(0, rest.find('"'));
      if (std::ranges::find(names, name) == names.end()) names.emplace_back(name);
      rest.remove_prefix(name.size() + 1);
    }
    whole += rest;
  }
  return whole;
}

}  // namespace

const char* name_of(plan::Shader shader) {
  using enum plan::Shader;
  switch (shader) {
    case prefill_matrix:
    case decode_matrix: return "prefill_matrix";
    case prefill_tiled: return "prefill_tiled";
    case decode_tiled: return "decode_tiled";
    case decode_subgroup: return "decode_subgroup";
    case reduce_splits: return "reduce_splits";
    case summarize_mask: return "summarize_mask";
    case list_mask: return "list_mask";
    case merge: return "merge";
    case append: return "append";
    case copy_rows: return "copy_rows";
    case recount: return "recount";
    case find_centers: return "find_centers";
    case pool: return "pool";
    case score_tiled: return "score_tiled";
    case top_k: return "top_k";
    case copy: return "copy";
    default: core::fail(FOVEAL_ERROR_INTERNAL, "a kernel of Vulkan's was planned for WebGPU");
  }
}

std::string source_of(const plan::Pipeline& pipeline, const BindingLayout& layout) {
  std::vector names{core::format("{}.wgsl", name_of(pipeline.shader))};
  if (pipeline.operands != FOVEAL_DTYPE_NONE)
    names.push_back(core::format("matrix_{}.wgsl", core::name_of(pipeline.operands)));
  const std::string text = with_included_files(std::move(names));
  return header_of(pipeline, layout) +
         with_loops_expanded(text, numbers_of(pipeline.constants), pipeline.unrolls);
}

std::string rate_probe_source() { return with_included_files({"probe_rate.wgsl"}); }

}  // namespace foveal::wgsl
