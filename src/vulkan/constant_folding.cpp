#include "vulkan/constant_folding.hpp"

namespace foveal::vulkan::spirv {
namespace {

using Value = std::optional<std::uint32_t>;

// Nothing where SPIR-V leaves the result undefined.
Value fold_pair(Op op, std::uint32_t a, std::uint32_t b) {
  switch (op) {
    case Op::i_add: return a + b;
    case Op::i_sub: return a - b;
    case Op::i_mul: return a * b;
    case Op::u_div: return b != 0 ? Value(a / b) : std::nullopt;
    case Op::u_mod: return b != 0 ? Value(a % b) : std::nullopt;
    case Op::i_equal: return a == b;
    case Op::i_not_equal: return a != b;
    case Op::u_greater_than: return a > b;
    case Op::u_greater_than_equal: return a >= b;
    case Op::u_less_than: return a < b;
    case Op::u_less_than_equal: return a <= b;
    case Op::shift_right_logical: return b < 32 ? Value(a >> b) : std::nullopt;
    case Op::shift_left_logical: return b < 32 ? Value(a << b) : std::nullopt;
    case Op::logical_or:
    case Op::bitwise_or: return a | b;
    case Op::logical_and:
    case Op::bitwise_and: return a & b;
    case Op::bitwise_xor: return a ^ b;
    default: return std::nullopt;
  }
}

}  // namespace

KnownValues::KnownValues(std::size_t id_bound, std::span<const std::uint32_t> constants)
    : entries_(id_bound), constants_(constants) {}

std::optional<std::uint32_t> KnownValues::of(Id id) const {
  // What is no id at all is a literal of an instruction that is not folded.
  return id < entries_.size() && entries_[id].kind == Kind::known ? Value(entries_[id].value)
                                                                  : std::nullopt;
}

// Within a function, only such an instruction starts with a type.
bool KnownValues::has_typed_result(const Instruction& instruction) const {
  return instruction.operands.size() >= 2 &&
         entries_[instruction.operands[0]].kind >= Kind::scalar_type;
}

void KnownValues::declare(const Instruction& instruction) {
  constexpr std::uint32_t spec_id = 1;
  const auto& [op, operands] = instruction;
  if (op == Op::decorate && operands[1] == spec_id && operands[2] < constants_.size()) {
    merge(operands[0], constants_[operands[2]]);
  } else if (op == Op::type_bool || (op == Op::type_int && operands[1] == 32)) {
    entries_[operands[0]].kind = Kind::scalar_type;
  } else if ((op >= Op::type_void && op <= Op::type_function) ||
             op == Op::type_cooperative_matrix) {
    entries_[operands[0]].kind = Kind::other_type;
  } else if (op == Op::constant_true || op == Op::constant_false) {
    merge(operands[1], op == Op::constant_true);
  } else if (op == Op::constant && entries_[operands[0]].kind == Kind::scalar_type) {
    merge(operands[1], operands[2]);
  } else if (op == Op::spec_constant_op && entries_[operands[0]].kind == Kind::scalar_type) {
    merge(operands[1], fold(static_cast<Op>(operands[2]), operands.subspan(3)));
  }
}

bool KnownValues::evaluate(const Instruction& instruction) {
  const auto& [op, operands] = instruction;
  return operands.size() > 2 && entries_[operands[0]].kind == Kind::scalar_type &&
         merge(operands[1], fold(op, operands.subspan(2)));
}

bool KnownValues::merge(Id result, std::optional<std::uint32_t> value) {
  Entry& entry = entries_[result];
  if (entry.kind == Kind::varying || (entry.kind == Kind::known && value == entry.value))
    return false;
  entry = entry.kind == Kind::unseen && value ? Entry{Kind::known, *value} : Entry{Kind::varying};
  return true;
}

std::optional<std::uint32_t> KnownValues::fold(Op op, std::span<const Id> operands) const {
  const Value a = of(operands[0]);
  const Value b = operands.size() > 1 ? of(operands[1]) : std::nullopt;
  if ((op == Op::logical_and || op == Op::bitwise_and) && (a == 0U || b == 0U)) return 0;
  if (op == Op::logical_or && (a == 1U || b == 1U)) return 1;
  if (!a) return std::nullopt;
  if (op == Op::select) return *a != 0 ? b : of(operands[2]);
  if (op == Op::logical_not) return *a ^ 1U;
  if (op == Op::bitwise_not) return ~*a;
  if (op == Op::bitcast || op == Op::copy_object) return a;
  return b ? fold_pair(op, *a, *b) : std::nullopt;
}

}  // namespace foveal::vulkan::spirv
