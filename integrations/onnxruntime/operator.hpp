// What the plugin knows of an operator: which nodes it takes, and how it runs them.
#pragma once

#include <functional>
#include <string_view>

#include "call.hpp"
#include "node.hpp"

namespace foveal::ort {

enum class Elements : std::uint8_t { floats, integers, mask, cache };

// What ONNX Runtime's CPU nodes exchange with Foveal on every call stays on the host, where lengths
// can also be checked. Caches, and what is constant or shared by the layers, go to a GPU.
enum class Home : std::uint8_t { host, device };

struct Input {
  const char* name;
  Elements elements;
  Home home;
};

struct AttributeRule {
  std::string_view name;
  std::vector<Attribute> values;  // Those that are supported. Empty for all.
};

using NodeRunner = std::function<void(const Call&)>;

// All the operators have these outputs.
enum Output : std::uint8_t { main_output, present_key_output, present_value_output, output_count };

struct Operator {
  const char* domain;
  const char* name;
  int first_version;
  int last_version;
  std::vector<Input> inputs;
  std::vector<AttributeRule> attributes;
  // What the two lists cannot express. Throws the reason for declining the node.
  void (*check_node)(const Node& node, const Device& device);
  NodeRunner (*make_runner)(const KernelAttributes& attributes);
};

const Operator& sparse_attention();
const Operator& group_query_attention();
const Operator& attention();
const Operator& multi_head_attention();

}  // namespace foveal::ort
