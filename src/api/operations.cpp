#include <string>

#include "api/boundary.hpp"
#include "layers/kinds.hpp"
#include "runtime/run.hpp"

using namespace foveal;  // NOLINT(*-using-namespace): the entry points are outside it.
using api::given;

foveal_status foveal_run(foveal_device* device, const foveal_operation* operation) {
  return api::guarded(layers::name_of(operation), [&] {
    runtime::run(*given(device, "device").object, *layers::validate(operation));
  });
}

namespace {
thread_local std::string explanation;
}  // namespace

foveal_status foveal_explain(foveal_device* device, const foveal_operation* operation,
                             const char** text) {
  return api::guarded(layers::name_of(operation), [&] {
    explanation = core::to_text(runtime::explain(*given(device, "device").object,
                                                 *layers::validate(operation), core::Detail::plan));
    given(text, "text") = explanation.c_str();
  });
}

foveal_status foveal_can_run(foveal_device* device, const foveal_operation* operation) {
  return api::guarded(layers::name_of(operation), [&] {
    static_cast<void>(runtime::explain(*given(device, "device").object,
                                       *layers::validate(operation), core::Detail::plan));
  });
}

foveal_status foveal_prepare(foveal_device* device, const foveal_operation* signature,
                             foveal_prepared** prepared) {
  return api::create(layers::name_of(signature), prepared, [&] {
    const std::unique_ptr<runtime::Call> call = layers::validate(signature);
    call->widen();
    return runtime::Prepared(*given(device, "device").object, *call,
                             core::Coverage::all_smaller_shapes);
  });
}

uint64_t foveal_scratch_bytes(const foveal_prepared* prepared) {
  return prepared != nullptr ? prepared->object.scratch_bytes() : 0;
}

void foveal_release_prepared(foveal_prepared* prepared) { api::release(prepared); }

foveal_status foveal_bind(const foveal_prepared* prepared, const foveal_operation* call,
                          foveal_buffer* scratch, uint64_t scratch_offset_bytes,
                          foveal_binding** binding) {
  return api::create(layers::name_of(call), binding, [&] {
    const core::Scratch place{scratch != nullptr ? scratch->object : nullptr,
                              static_cast<std::int64_t>(scratch_offset_bytes)};
    return given(prepared, "prepared").object.bind(*layers::validate(call), place);
  });
}

uint32_t foveal_slice_count(const foveal_binding* binding) {
  return binding != nullptr ? binding->object->slice_count() : 0;
}

void foveal_release_binding(foveal_binding* binding) { api::release(binding); }

foveal_status foveal_create_recording(foveal_device* device, foveal_recording** recording) {
  return api::create("recording", recording,
                     [&] { return given(device, "device").object->create_recording(); });
}

foveal_status foveal_record(foveal_recording* recording, const foveal_binding* binding) {
  return api::guarded("recording", [&] {
    given(recording, "recording").object->record(given(binding, "binding").object);
  });
}

foveal_status foveal_run_recording(foveal_recording* recording, double* device_seconds) {
  return api::guarded("recording", [&] {
    const double seconds = given(recording, "recording").object->run();
    if (device_seconds != nullptr) *device_seconds = seconds;
  });
}

foveal_status foveal_reset_recording(foveal_recording* recording) {
  return api::guarded("recording", [&] { (*given(recording, "recording").object).reset(); });
}

void foveal_release_recording(foveal_recording* recording) { api::release(recording); }

const foveal_format* foveal_format_at(uint32_t index) {
  const std::span formats = core::cache_formats();
  return index < formats.size() ? &formats[index] : nullptr;
}
