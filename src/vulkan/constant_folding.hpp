// Which of a module's booleans and 32-bit integers its specialization constants decide.
#pragma once

#include <optional>

#include "vulkan/spirv.hpp"

namespace foveal::vulkan::spirv {

class KnownValues {
 public:
  // `constants` has the value of each specialization id from 0 on.
  KnownValues(std::size_t id_bound, std::span<const std::uint32_t> constants);

  // For each instruction outside the functions, in order.
  void declare(const Instruction& instruction);
  // These two may be repeated as more paths are found, and say whether the result has changed. A
  // value is known until it is seen to be two different things.
  bool evaluate(const Instruction& instruction);
  bool merge(Id result, std::optional<std::uint32_t> value);

  [[nodiscard]] std::optional<std::uint32_t> of(Id id) const;
  [[nodiscard]] bool has_typed_result(const Instruction& instruction) const;

 private:
  enum class Kind : std::uint8_t { unseen, known, varying, scalar_type, other_type };
  struct Entry {
    Kind kind = Kind::unseen;
    std::uint32_t value = 0;
  };

  [[nodiscard]] std::optional<std::uint32_t> fold(Op op, std::span<const Id> operands) const;

  std::vector<Entry> entries_;
  std::span<const std::uint32_t> constants_;
};

}  // namespace foveal::vulkan::spirv
