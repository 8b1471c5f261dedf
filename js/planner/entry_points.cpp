// What src/planner.ts calls besides the C ABI. Texts are JSON unless they are for a person, and
// last until the next one is asked for. Pointers are numbers in them.
#include <span>
#include <string>

#include "api/boundary.hpp"
#include "core/faults.hpp"
#include "layers/kinds.hpp"
#include "planner/abi/facts.h"
#include "planner/device.hpp"
#include "planner/foreign_buffer.hpp"
#include "wgsl/facts.hpp"
#include "wgsl/source.hpp"

namespace foveal::web {
namespace {

wgsl::DeviceFacts facts_from(const foveal_device_facts& given) {
  static_assert(static_cast<plan::Driver>(FOVEAL_DRIVER_VULKAN) == plan::Driver::vulkan &&
                static_cast<plan::Driver>(FOVEAL_DRIVER_METAL) == plan::Driver::metal &&
                static_cast<plan::Driver>(FOVEAL_DRIVER_DIRECT3D) == plan::Driver::direct3d);
  wgsl::DeviceFacts facts{.vendor = given.vendor,
                          .is_software = given.is_software,
                          .driver = static_cast<plan::Driver>(given.driver),
                          .max_workgroup_threads = given.max_workgroup_threads,
                          .max_shared_bytes = given.max_shared_bytes,
                          .max_grid_size = given.max_grid_size,
                          .bindings = {.count = given.max_bindings,
                                       .most_bytes = given.max_binding_bytes,
                                       .alignment_bytes = given.binding_alignment_bytes},
                          .min_subgroup_size = given.min_subgroup_size,
                          .max_subgroup_size = given.max_subgroup_size,
                          .probe_rate = given.probe_rate};
  for (const foveal_matrix_shape& shape : std::span(given.matrices, given.matrix_count))
    facts.matrices.push_back({shape.operands, shape.sums, shape.rows, shape.columns, shape.inner});
  return facts;
}

template <class Write>
foveal_status answer(const char* subject, const char** text, Write write) {
  return api::guarded(subject, [&] {
    static std::string latest;
    latest = write();
    *text = latest.c_str();
  });
}

template <class Range, class Write>
std::string json_list(const Range& items, Write write) {
  std::string list = "[";
  for (const auto& item : items) list += core::format("{}{}", list == "[" ? "" : ",", write(item));
  return list + "]";
}

std::uintptr_t address_of(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

std::uint32_t number_of(const core::Buffer& buffer) {
  return dynamic_cast<const ForeignBuffer&>(buffer).number();
}

std::string range_json(const wgsl::BufferRange& range) {
  std::string buffer =
      range.place == wgsl::BufferRange::in_spare ? R"("spare")" : R"("parameters")";
  if (range.place == wgsl::BufferRange::in_given_buffer)
    buffer = core::format("{}", number_of(*range.buffer));
  return core::format(R"({{"buffer":{},"offset":{},"size":{}}})", buffer, range.offset_bytes,
                      range.size_bytes);
}

std::string dispatch_json(const wgsl::Dispatch& dispatch) {
  return core::format(R"({{"program":{},"grid":[{}],"ranges":{}}})", address_of(dispatch.program),
                      core::join(dispatch.grid, ","), json_list(dispatch.ranges, range_json));
}

std::string output_json(const core::Tensor* tensor) {
  return core::format(R"({{"buffer":{},"begin":{},"end":{}}})", number_of(*tensor->buffer),
                      tensor->span().begin, tensor->span().end);
}

}  // namespace

extern "C" {

foveal_status planner_rate_probe(const char** text) {
  return answer("device", text, wgsl::rate_probe_source);
}

foveal_status planner_open(const foveal_device_facts* facts, const foveal_device_options* options,
                           foveal_device** device) {
  return api::create("device", device, [&] {
    return std::make_shared<Device>(
        plan::lowered(wgsl::capabilities_of(facts_from(*facts)), *options));
  });
}

foveal_status planner_buffer(std::uint32_t number, std::uint64_t size_bytes,
                             foveal_buffer** buffer) {
  return api::create("buffer", buffer,
                     [&] { return std::make_shared<ForeignBuffer>(number, size_bytes); });
}

const char* planner_name_of(foveal_operation_kind kind) {
  const foveal_operation operation{.kind = kind};
  return layers::name_of(&operation);
}

// Validates a call, and lists the bytes that it writes in buffers.
foveal_status planner_outputs(const foveal_operation* operation, const char** text) {
  return answer(layers::name_of(operation), text, [&] {
    const std::unique_ptr<runtime::Call> call = layers::validate(operation);
    std::vector<core::Tensor*> outputs = call->tensors();
    std::erase_if(outputs, [](const core::Tensor* tensor) {
      return tensor->access == core::Access::read || !tensor->buffer || tensor->is_empty();
    });
    return json_list(outputs, output_json);
  });
}

// Like foveal_prepare, for this call's shapes alone.
foveal_status planner_prepare_once(foveal_device* device, const foveal_operation* call,
                                   foveal_prepared** prepared) {
  return api::create(layers::name_of(call), prepared, [&] {
    return runtime::Prepared(*device->object, *layers::validate(call), core::Coverage::this_shape);
  });
}

foveal_status planner_take_programs(foveal_device* device, const char** text) {
  return answer("device", text, [&] {
    return json_list(dynamic_cast<Device&>(*device->object).take_programs(), address_of);
  });
}

foveal_status planner_program(const wgsl::Program* program, const char** text) {
  return answer("program", text, [&] {
    return core::format(R"({{"label":{},"source":{},"isReadOnly":{}}})",
                        address_of(program->label.c_str()), address_of(program->source.c_str()),
                        json_list(program->is_read_only, [](bool flag) { return flag; }));
  });
}

foveal_status planner_commands(const foveal_binding* binding, const char** text) {
  return answer("binding", text, [&] {
    const auto& bound = dynamic_cast<const Binding&>(*binding->object);
    const wgsl::Commands& commands = bound.commands();
    return core::format(
        R"({{"dispatches":{},"sliceStarts":[{}],"parametersAt":{},"parameterBytes":{},"spareBytes":{}}})",
        json_list(commands.dispatches, dispatch_json), core::join(bound.slice_starts(), ","),
        address_of(commands.parameters.data()), commands.parameters.size(), commands.spare_bytes);
  });
}

// With an operation, in the names of its tensors.
foveal_status planner_describe_faults(const foveal_operation* operation, std::uint32_t faults,
                                      const char** text) {
  return answer("status", text, [&] {
    return operation != nullptr ? layers::validate(operation)->describe(faults)
                                : core::describe_faults(faults);
  });
}

}  // extern "C"

}  // namespace foveal::web

// Its home, api/devices.cpp, needs the native back ends.
void foveal_release_buffer(foveal_buffer* buffer) { delete buffer; }
