#include "wgsl/planner.hpp"

#include <algorithm>

#include "core/arithmetic.hpp"
#include "wgsl/ranges.hpp"
#include "wgsl/source.hpp"

namespace foveal::wgsl {
namespace {

constexpr std::uint32_t copy_threads = 128;
constexpr plan::Pipeline copy_pipeline{.shader = plan::Shader::copy,
                                       .constants = {.workgroup_threads = copy_threads}};

BindingLayout copy_layout() {
  return {
      .bindings = {{.element = Element::word}, {.element = Element::word, .is_writable = true}}};
}

bool has_copies(const BindingLayout& layout) {
  return std::ranges::any_of(layout.bindings, &StorageBinding::holds_copies);
}

BufferRange add_parameters(const plan::Pass& pass, plan::Shader shader, Commands& commands) {
  // A uniform binding has to hold the whole struct, of which `merge` fills only a part.
  const std::size_t size =
      shader == plan::Shader::merge ? sizeof(plan::MergeParameters) : pass.parameters.size();
  const std::size_t offset = commands.parameters.size();
  commands.parameters.insert(commands.parameters.end(), pass.parameters.begin(),
                             pass.parameters.end());
  commands.parameters.resize(offset + core::round_up<std::size_t>(size, own_alignment_bytes));
  return {.place = BufferRange::in_parameters, .offset_bytes = offset, .size_bytes = size};
}

BufferRange in_spare(std::uint64_t offset_bytes, std::uint64_t size_bytes, Commands& commands) {
  commands.spare_bytes = std::max(commands.spare_bytes, offset_bytes + size_bytes);
  return {.place = BufferRange::in_spare, .offset_bytes = offset_bytes, .size_bytes = size_bytes};
}

// The copies come first in the spare buffer. An unused binding has to be bound too, and a writable
// one to bytes of its own.
std::vector<BufferRange> ranges_of(const BoundPass& bound, const BindingLayout& layout,
                                   const BufferRange& parameters, Commands& commands) {
  constexpr std::uint64_t vector_bytes = 16;
  std::vector<BufferRange> ranges{parameters};
  std::uint64_t taken_bytes = bound.copies.empty() ? 0 : bound.ranges.back().size_bytes;
  for (std::size_t binding = 0; binding < layout.bindings.size(); ++binding) {
    const BufferRange& range = bound.ranges[binding];
    if (range.buffer) {
      ranges.push_back(range);
    } else if (range.size_bytes != 0) {
      ranges.push_back(in_spare(0, range.size_bytes, commands));
    } else if (layout.bindings[binding].is_writable) {
      ranges.push_back(in_spare(taken_bytes, vector_bytes, commands));
      taken_bytes += own_alignment_bytes;
    } else {
      ranges.push_back({.place = BufferRange::in_parameters, .size_bytes = vector_bytes});
    }
  }
  return ranges;
}

Dispatch copying(const CopiedInput& input, const Program& program, const BufferRange& parameters,
                 Commands& commands) {
  constexpr std::uint64_t most_workgroups = 4096;
  const std::uint64_t size_bytes = input.source.size_bytes;
  const std::uint64_t workgroups =
      std::min(core::divide_up<std::uint64_t>(size_bytes / 4, copy_threads), most_workgroups);
  return {.program = &program,
          .grid = {static_cast<std::uint32_t>(workgroups), 1, 1},
          .ranges = {parameters, input.source, in_spare(input.offset_bytes, size_bytes, commands)}};
}

}  // namespace

const Program& Planner::program(const plan::Pipeline& pipeline, const BindingLayout& layout) {
  const std::scoped_lock lock(mutex_);
  std::pair key(pipeline, layout);
  if (const auto found = programs_.find(key); found != programs_.end()) return found->second;
  Program made{.id = static_cast<std::uint32_t>(programs_.size()),
               .label = name_of(pipeline.shader),
               .source = source_of(pipeline, layout)};
  for (const StorageBinding& binding : layout.bindings)
    made.is_read_only.push_back(!binding.is_writable);
  return programs_.emplace(std::move(key), std::move(made)).first->second;
}

std::vector<const Program*> Planner::programs(const plan::Choice& choice,
                                              const core::Operation& signature,
                                              core::Coverage coverage) {
  std::vector<const Program*> needed;
  for (const plan::Kernel* kernel : plan::kernels_for(choice, signature, coverage)) {
    const BindingLayout layout =
        assign_bindings(operands_of(choice, kernel->pipeline, signature, {}), limits());
    needed.push_back(&program(kernel->pipeline, layout));
    if (has_copies(layout)) needed.push_back(&program(copy_pipeline, copy_layout()));
  }
  return needed;
}

void Planner::add_pass(const plan::Pass& pass, const plan::Pipeline& pipeline,
                       const std::vector<Operand>& operands, Commands& commands) {
  const BindingLayout layout = assign_bindings(operands, limits());
  for (const BoundPass& bound : bind_pass(pass, operands, layout, limits())) {
    const BufferRange parameters = add_parameters(bound.pass, pipeline.shader, commands);
    for (const CopiedInput& input : bound.copies)
      commands.dispatches.push_back(
          copying(input, program(copy_pipeline, copy_layout()), parameters, commands));
    commands.dispatches.push_back({.program = &program(pipeline, layout),
                                   .grid = bound.pass.grid,
                                   .ranges = ranges_of(bound, layout, parameters, commands),
                                   .seconds = bound.pass.seconds});
  }
}

Commands Planner::commands(const plan::Choice& choice, const core::Operation& call,
                           const core::Scratch& scratch) {
  Commands commands;
  for (const core::Operation& part : bindable_calls(call, limits())) {
    for (const plan::Pass& pass : plan::schedule(choice, part, scratch)) {
      const plan::Pipeline& pipeline = choice.find(pass.role)->pipeline;
      add_pass(pass, pipeline, operands_of(choice, pipeline, call, scratch), commands);
    }
  }
  return commands;
}

}  // namespace foveal::wgsl
