// Tells JavaScript where the members of the C ABI's structs lie, and what its enumerators are.
#include <foveal/onnx.h>
#include <foveal/top_k.h>

#include <array>
#include <cstddef>
#include <string>

#include "core/text.hpp"
#include "planner/abi/facts.h"

namespace {

struct Row {
  const char* words;
  std::size_t number;
};

// NOLINTBEGIN(*-macro-usage): only a macro can quote a name.
#define FOVEAL_CONSTANT(name) {"constant," #name, name},
#define FOVEAL_STRUCT(name) {"struct," #name, sizeof(name)},
#define FOVEAL_MEMBER(owner, type, name) {#type "," #name, offsetof(owner, name)},
// NOLINTEND(*-macro-usage)

constexpr auto rows = std::to_array<Row>({
#include "abi_members.inc"
});

}  // namespace

// Lines of "constant,NAME,value" and "struct,name,size". "type,name,offset" lines follow a struct.
extern "C" const char* foveal_abi_table() {
  static const std::string table = [] {
    std::string text;
    for (const Row& row : rows) text += foveal::core::format("{},{}\n", row.words, row.number);
    return text;
  }();
  return table.c_str();
}
