// A node of the model, as much as is known of it before it runs.
#pragma once

#include <map>
#include <optional>
#include <variant>
#include <vector>

#include "types.hpp"

namespace foveal::ort {

// The first alternative stands for lists, tensors and graphs.
using Attribute = std::variant<std::monostate, std::int64_t, float, std::string>;

struct Node {
  explicit Node(const OrtNode* node);

  // 0 if the node lacks it.
  [[nodiscard]] std::int64_t integer(const std::string& attribute) const;
  [[nodiscard]] bool has_input(std::size_t index) const;
  [[nodiscard]] bool has_output(std::size_t index) const;
  // Empty if the input is absent or its rank unknown.
  [[nodiscard]] Shape input_shape(std::size_t index) const;

  std::vector<std::optional<TensorType>> inputs;
  std::vector<std::optional<TensorType>> outputs;
  std::map<std::string, Attribute> attributes;  // With the defaults of the operator's schema.
};

std::vector<const OrtNode*> nodes_of(const OrtGraph* graph);

}  // namespace foveal::ort
