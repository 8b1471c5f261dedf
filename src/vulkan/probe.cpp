#include "vulkan/probe.hpp"

#include <vector>

#include "plan/pass_builder.hpp"
#include "vulkan/buffer.hpp"
#include "vulkan/recording.hpp"

namespace foveal::vulkan {
namespace {

void measure(const std::shared_ptr<Context>& context, foveal_dtype operands,
             std::optional<plan::MatrixUnit>& unit) {
  // Only then do all three matrices of a product have eight elements a lane.
  if (!unit || unit->rows != unit->columns) return;
  const std::uint32_t lanes = unit->subgroup_size();
  const plan::Pipeline pipeline{.shader = plan::Shader::probe_lanes,
                                .operands = operands,
                                .subgroup_size = lanes,
                                .constants = {.workgroup_threads = lanes,
                                              .exchange_vectors = 3 * lanes,
                                              .matrix_rows = unit->rows,
                                              .matrix_columns = unit->columns}};
  std::vector<float> report(std::size_t{plan::probe_tables} * unit->rows * unit->columns);
  const auto buffer = std::make_shared<Buffer>(context, std::span(report).size_bytes());
  plan::PassBuilder<plan::ProbeParameters> builder;
  builder.use(builder->report,
              {.buffer = buffer, .dtype = FOVEAL_DTYPE_F32, .shape = {1, 1, 1, 1}});

  constexpr plan::Role role = plan::Role::whole_operation;
  const double slice_seconds = plan::Capabilities{}.slice_seconds;
  Recording recording(context, slice_seconds, core::Interrupt());
  recording.record(
      std::make_shared<Binding>(context, PipelinesByRole{{role, context->pipelines.get(pipeline)}},
                                std::vector{builder.pass(role, {1, 1, 1})}, slice_seconds));
  recording.run();
  buffer->read(0, std::as_writable_bytes(std::span(report)));
  unit->lanes = plan::read_probe_report(report, unit->rows);
}

}  // namespace

void measure_lanes(const std::shared_ptr<Context>& context, plan::Capabilities& capabilities) {
  measure(context, FOVEAL_DTYPE_F16, capabilities.f16_matrices);
  measure(context, FOVEAL_DTYPE_BF16, capabilities.bf16_matrices);
}

}  // namespace foveal::vulkan
