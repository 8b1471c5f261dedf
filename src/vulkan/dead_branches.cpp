// Conditional constant propagation finds the blocks that can run. The others are left out, as far
// as SPIR-V's rules for structured control flow allow.
#include "vulkan/dead_branches.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "vulkan/constant_folding.hpp"

namespace foveal::vulkan {
namespace {

using spirv::Id;
using spirv::Instruction;
using spirv::Op;

struct Block {
  Id label = 0;
  std::span<const Instruction> body;  // Between the label and the next two.
  const Instruction* merge = nullptr;
  const Instruction* exit = nullptr;
  bool may_fold = true;
  bool is_reached = false;
  bool is_evaluated = false;
  // A block that cannot run still has to be there if a live one names it in either role.
  bool is_merge_target = false;
  Id continues_loop = 0;

  [[nodiscard]] bool starts(Op construct) const {
    return merge != nullptr && merge->op == construct;
  }
  [[nodiscard]] bool is_kept() const {
    return is_reached || is_merge_target || continues_loop != 0;
  }
};

std::vector<Id> targets_of(const Instruction& exit) {
  if (exit.op == Op::branch) return {exit.operands[0]};
  if (exit.op == Op::branch_conditional) return {exit.operands[1], exit.operands[2]};
  std::vector<Id> targets;
  for (std::size_t at = 1; exit.op == Op::branch_switch && at < exit.operands.size(); at += 2)
    targets.push_back(exit.operands[at]);
  return targets;
}

class Pruner {
 public:
  Pruner(std::span<const std::uint32_t> code, std::span<const std::uint32_t> constants)
      : header_(code.first(spirv::header_words)),
        instructions_(spirv::instructions_of(code)),
        values_(code[spirv::id_bound_word], constants),
        block_numbers_(code[spirv::id_bound_word]) {
    const auto first_label = std::ranges::find(instructions_, Op::label, &Instruction::op);
    declarations_ = {instructions_.begin(), first_label};
    for (const Instruction& declaration : declarations_) values_.declare(declaration);
    read_blocks({first_label, instructions_.end()});
    pin_structural_branches();
    blocks_.front().is_reached = true;
    while (propagate()) {
    }
    keep_named_blocks();
  }

  [[nodiscard]] spirv::Words write() const {
    spirv::Words code(header_.begin(), header_.end());
    const std::vector<bool> is_removed = removed_ids();
    for (const auto& [op, operands] : declarations_) {
      if ((op != Op::name && op != Op::decorate) || !is_removed[operands[0]])
        spirv::append(code, op, operands);
    }
    for (const Block& block : blocks_) {
      if (block.is_kept()) write_block(block, code);
    }
    spirv::append(code, Op::function_end);
    return code;
  }

 private:
  Block& block_at(Id label) { return blocks_[block_numbers_[label]]; }
  [[nodiscard]] const Block& block_at(Id label) const { return blocks_[block_numbers_[label]]; }

  void read_blocks(std::span<const Instruction> rest) {
    while (rest.front().op == Op::label) {
      const auto end = std::ranges::find_if(rest.subspan(1), [](const Instruction& next) {
        return next.op == Op::label || next.op == Op::function_end;
      });
      Block block{.label = rest.front().operands[0], .exit = &end[-1]};
      if (end[-2].op == Op::loop_merge || end[-2].op == Op::selection_merge) block.merge = &end[-2];
      block.body = {rest.begin() + 1, end - (block.merge != nullptr ? 2 : 1)};
      block_numbers_[block.label] = blocks_.size();
      blocks_.push_back(block);
      rest = {end, rest.end()};
    }
  }

  // A loop needs its back edge, and a conditional jump to the end of an `if` needs that `if`.
  void pin_structural_branches() {
    std::vector<Block*> selections(blocks_.size());
    for (Block& block : blocks_) {
      for (const Id target : targets_of(*block.exit)) {
        Block* header = selections[block_numbers_[target]];
        if (header != nullptr && block.exit->op != Op::branch) header->may_fold = false;
        if (&block_at(target) <= &block) block.may_fold = false;
      }
      if (block.starts(Op::selection_merge))
        selections[block_numbers_[block.merge->operands[0]]] = &block;
    }
  }

  // The one way that a conditional branch goes, or 0.
  [[nodiscard]] Id folded_target(const Block& block) const {
    if (block.exit->op != Op::branch_conditional || !block.may_fold) return 0;
    const std::optional<std::uint32_t> condition = values_.of(block.exit->operands[0]);
    return condition ? block.exit->operands[*condition != 0 ? 1 : 2] : 0;
  }

  // For a block that had an edge to `to`.
  [[nodiscard]] bool still_leads(const Block& from, Id to) const {
    const Id only = folded_target(from);
    return from.is_evaluated && (only == 0 || only == to);
  }

  bool evaluate_phi(const Block& block, std::span<const Id> operands) {
    bool has_changed = false;
    for (std::size_t at = 2; at < operands.size(); at += 2) {
      if (still_leads(block_at(operands[at + 1]), block.label))
        has_changed |= values_.merge(operands[1], values_.of(operands[at]));
    }
    return has_changed;
  }

  // Blocks come after those that dominate them, so only loops need further rounds.
  bool propagate() {
    bool has_changed = false;
    for (Block& block : blocks_) {
      if (!block.is_reached) continue;
      for (const Instruction& next : block.body)
        has_changed |=
            next.op == Op::phi ? evaluate_phi(block, next.operands) : values_.evaluate(next);
      has_changed |= !std::exchange(block.is_evaluated, true);
      for (const Id target : targets_of(*block.exit)) {
        if (still_leads(block, target))
          has_changed |= !std::exchange(block_at(target).is_reached, true);
      }
    }
    return has_changed;
  }

  [[nodiscard]] bool keeps_merge(const Block& block) const {
    return block.starts(Op::loop_merge) || (block.merge != nullptr && folded_target(block) == 0);
  }

  void keep_named_blocks() {
    for (const Block& block : blocks_) {
      if (!block.is_reached || !keeps_merge(block)) continue;
      block_at(block.merge->operands[0]).is_merge_target = true;
      if (block.starts(Op::loop_merge))
        block_at(block.merge->operands[1]).continues_loop = block.label;
    }
  }

  [[nodiscard]] std::vector<bool> removed_ids() const {
    std::vector<bool> is_removed(block_numbers_.size());
    for (const Block& block : blocks_) {
      if (block.is_reached) continue;
      is_removed[block.label] = true;
      for (const Instruction& next : block.body) {
        if (values_.has_typed_result(next)) is_removed[next.operands[1]] = true;
      }
    }
    return is_removed;
  }

  void write_phi(const Block& block, std::span<const Id> operands, spirv::Words& code) const {
    spirv::Words kept{operands[0], operands[1]};
    for (std::size_t at = 2; at < operands.size(); at += 2) {
      if (still_leads(block_at(operands[at + 1]), block.label))
        kept.insert(kept.end(), {operands[at], operands[at + 1]});
    }
    // A loop that never turns still has its back edge.
    if (block.starts(Op::loop_merge) && !block_at(block.merge->operands[1]).is_reached)
      kept.insert(kept.end(), {operands[1], block.merge->operands[1]});
    spirv::append(code, Op::phi, kept);
  }

  void write_block(const Block& block, spirv::Words& code) const {
    spirv::append(code, Op::label, std::array{block.label});
    if (block.is_reached) {
      write_body(block, code);
    } else if (block.continues_loop != 0) {
      spirv::append(code, Op::branch, std::array{block.continues_loop});
    } else {
      spirv::append(code, Op::unreachable);
    }
  }

  void write_body(const Block& block, spirv::Words& code) const {
    for (const auto& [op, operands] : block.body) {
      if (op == Op::phi) {
        write_phi(block, operands, code);
      } else {
        spirv::append(code, op, operands);
      }
    }
    if (keeps_merge(block)) spirv::append(code, block.merge->op, block.merge->operands);
    if (const Id target = folded_target(block)) {
      spirv::append(code, Op::branch, std::array{target});
    } else {
      spirv::append(code, block.exit->op, block.exit->operands);
    }
  }

  std::span<const std::uint32_t> header_;
  std::vector<Instruction> instructions_;
  std::span<const Instruction> declarations_;
  spirv::KnownValues values_;
  std::vector<Block> blocks_;
  std::vector<std::size_t> block_numbers_;  // By label.
};

}  // namespace

spirv::Words without_dead_branches(std::span<const std::uint32_t> code,
                                   std::span<const std::uint32_t> constants) {
  return Pruner(code, constants).write();
}

}  // namespace foveal::vulkan
