#include "wgsl/planner.hpp"

#include <algorithm>

#include "core/arithmetic.hpp"
#include "wgsl/source.hpp"
#include "wgsl/windows.hpp"

namespace foveal::wgsl {
namespace {

constexpr std::uint32_t copy_threads = 128;
constexpr plan::Pipeline copy_pipeline{.shader = plan::Shader::copy,
                                       .constants = {.workgroup_threads = copy_threads}};

Slots copy_slots() {
  return {.slots = {{.element = Element::word}, {.element = Element::word, .is_writable = true}}};
}

bool has_copies(const Slots& slots) {
  return std::ranges::any_of(slots.slots, &Slot::holds_copies);
}

Window add_parameters(const plan::Pass& pass, plan::Shader shader, Commands& commands) {
  // A uniform binding has to hold the whole struct, of which `merge` fills only a part.
  const std::size_t size =
      shader == plan::Shader::merge ? sizeof(plan::MergeParameters) : pass.parameters.size();
  const std::size_t offset = commands.parameters.size();
  commands.parameters.insert(commands.parameters.end(), pass.parameters.begin(),
                             pass.parameters.end());
  commands.parameters.resize(offset + core::round_up<std::size_t>(size, own_alignment_bytes));
  return {.place = Window::in_parameters, .offset_bytes = offset, .size_bytes = size};
}

Window in_spare(std::uint64_t offset_bytes, std::uint64_t size_bytes, Commands& commands) {
  commands.spare_bytes = std::max(commands.spare_bytes, offset_bytes + size_bytes);
  return {.place = Window::in_spare, .offset_bytes = offset_bytes, .size_bytes = size_bytes};
}

// The copies come first in the spare buffer. An unused slot has to be bound too, and a writable one
// to bytes of its own.
std::vector<Window> windows_of(const SeatedPass& seated, const Slots& slots,
                               const Window& parameters, Commands& commands) {
  constexpr std::uint64_t vector_bytes = 16;
  std::vector<Window> windows{parameters};
  std::uint64_t taken_bytes = seated.copies.empty() ? 0 : seated.windows.back().size_bytes;
  for (std::size_t slot = 0; slot < slots.slots.size(); ++slot) {
    const Window& window = seated.windows[slot];
    if (window.buffer) {
      windows.push_back(window);
    } else if (window.size_bytes != 0) {
      windows.push_back(in_spare(0, window.size_bytes, commands));
    } else if (slots.slots[slot].is_writable) {
      windows.push_back(in_spare(taken_bytes, vector_bytes, commands));
      taken_bytes += own_alignment_bytes;
    } else {
      windows.push_back({.place = Window::in_parameters, .size_bytes = vector_bytes});
    }
  }
  return windows;
}

Dispatch copying(const CopiedInput& input, const Program& program, const Window& parameters,
                 Commands& commands) {
  constexpr std::uint64_t most_workgroups = 4096;
  const std::uint64_t size_bytes = input.source.size_bytes;
  const std::uint64_t workgroups =
      std::min(core::divide_up<std::uint64_t>(size_bytes / 4, copy_threads), most_workgroups);
  return {
      .program = &program,
      .grid = {static_cast<std::uint32_t>(workgroups), 1, 1},
      .windows = {parameters, input.source, in_spare(input.offset_bytes, size_bytes, commands)}};
}

}  // namespace

const Program& Planner::program(const plan::Pipeline& pipeline, const Slots& slots) {
  const std::scoped_lock lock(mutex_);
  std::pair key(pipeline, slots);
  if (const auto found = programs_.find(key); found != programs_.end()) return found->second;
  Program made{.id = static_cast<std::uint32_t>(programs_.size()),
               .label = name_of(pipeline.shader),
               .source = source_of(pipeline, slots)};
  for (const Slot& slot : slots.slots) made.is_read_only.push_back(!slot.is_writable);
  return programs_.emplace(std::move(key), std::move(made)).first->second;
}

std::vector<const Program*> Planner::programs(const plan::Choice& choice,
                                              const core::Operation& signature,
                                              core::Coverage coverage) {
  std::vector<const Program*> needed;
  for (const plan::Kernel* kernel : plan::kernels_for(choice, signature, coverage)) {
    const Slots slots =
        assign_slots(operands_of(choice, kernel->pipeline, signature, {}), limits());
    needed.push_back(&program(kernel->pipeline, slots));
    if (has_copies(slots)) needed.push_back(&program(copy_pipeline, copy_slots()));
  }
  return needed;
}

void Planner::add_pass(const plan::Pass& pass, const plan::Pipeline& pipeline,
                       const std::vector<Operand>& operands, Commands& commands) {
  const Slots slots = assign_slots(operands, limits());
  for (const SeatedPass& seated : seat_pass(pass, operands, slots, limits())) {
    const Window parameters = add_parameters(seated.pass, pipeline.shader, commands);
    for (const CopiedInput& input : seated.copies)
      commands.dispatches.push_back(
          copying(input, program(copy_pipeline, copy_slots()), parameters, commands));
    commands.dispatches.push_back({.program = &program(pipeline, slots),
                                   .grid = seated.pass.grid,
                                   .windows = windows_of(seated, slots, parameters, commands),
                                   .seconds = seated.pass.seconds});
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
