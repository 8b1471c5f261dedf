#include "vulkan/probe.hpp"

#include <algorithm>
#include <vector>

#include "plan/pass_builder.hpp"
#include "vulkan/binding.hpp"
#include "vulkan/buffer.hpp"

namespace foveal::vulkan {
namespace {

std::optional<plan::MatrixUnit> probe(const std::shared_ptr<Context>& context,
                                      foveal_dtype operands, const plan::MatrixUnit& unit) {
  const std::uint32_t lanes = unit.subgroup_size();
  const std::uint32_t operand_vectors = std::max(unit.rows, unit.columns) * unit.depth() / 8;
  const plan::Pipeline pipeline{.shader = plan::Shader::probe_lanes,
                                .operands = operands,
                                .subgroup_size = lanes,
                                .is_transposed = unit.is_transposed(),
                                .constants = {.workgroup_threads = lanes,
                                              .exchange_vectors = 2 * lanes + operand_vectors,
                                              .matrix_rows = unit.rows,
                                              .matrix_columns = unit.columns,
                                              .matrix_depth = unit.depth()}};
  std::vector<float> report(std::size_t{plan::probe_tables} * lanes * plan::PROBED_ELEMENTS, -1);
  const auto buffer = std::make_shared<Buffer>(context, std::span(report).size_bytes());
  buffer->write(0, std::as_bytes(std::span(report)));
  plan::PassBuilder<plan::ProbeParameters> builder;
  builder.use(builder->report,
              {.buffer = buffer, .dtype = FOVEAL_DTYPE_F32, .shape = {1, 1, 1, 1}});

  constexpr plan::Role role = plan::Role::whole_operation;
  const Binding binding(context, PipelinesByRole{{role, context->pipelines.get(pipeline)}},
                        std::vector{builder.pass(role, {1, 1, 1})},
                        plan::Capabilities{}.slice_seconds);
  Submission submission(context->queue);
  submission.record(
      [&](const vk::raii::CommandBuffer& commands) { binding.record_slice(commands, 0); });
  submission.run();
  buffer->read(0, std::as_writable_bytes(std::span(report)));
  return plan::read_probe_report(report, unit);
}

void measure(const std::shared_ptr<Context>& context, foveal_dtype operands,
             std::optional<plan::MatrixUnit>& unit) {
  if (unit) unit = probe(context, operands, *unit);
  if (!unit || unit->lanes || unit->is_transposed()) return;
  plan::MatrixUnit transposed = *unit;
  transposed.transposed_depth = unit->depth();
  const std::optional<plan::MatrixUnit> other = probe(context, operands, transposed);
  if (other && other->lanes) unit = other;
}

}  // namespace

void measure_lanes(const std::shared_ptr<Context>& context, plan::Capabilities& capabilities) {
  measure(context, FOVEAL_DTYPE_F16, capabilities.f16_matrices);
  measure(context, FOVEAL_DTYPE_BF16, capabilities.bf16_matrices);
}

}  // namespace foveal::vulkan
