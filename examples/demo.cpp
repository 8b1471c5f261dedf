// Runs one attention layer of a real model, first as a prefill and then token by token, and
// compares both with what the model itself computed.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <foveal/foveal.hpp>
#include <string>
#include <vector>

#include "core/dtype.hpp"
#include "files/safetensors.hpp"

namespace {

using foveal::files::Array;

// The model worked in f32, and the sample holds its inputs and its output rounded to f16.
constexpr double allowed_error = 5e-3;

struct Layer {
  foveal::Buffer q, k, v, out;
  foveal::Attend whole{};
};

Layer upload(const foveal::Device& device, foveal::files::SafetensorsFile& sample) {
  const auto place = [&](const char* name, foveal::Buffer& buffer) {
    const Array array = sample.read(name);
    buffer = device.create_buffer(array.bytes.size());
    buffer.write(array.bytes.data(), array.bytes.size());
    foveal::Tensor tensor = array.view();
    tensor.host = nullptr;
    tensor.buffer = buffer.handle();
    return tensor;
  };
  Layer layer;
  layer.whole = {
      .q = place("q", layer.q), .k = place("k", layer.k), .v = place("v", layer.v), .causal = true};
  layer.whole.out = place("expected", layer.out);  // Only for the shape: each run clears it.
  return layer;
}

// The step that decodes `token`: its query, over the keys up to its own.
foveal::Attend decode_step(foveal::Attend step, std::int64_t token) {
  for (foveal::Tensor* rows : {&step.q, &step.out}) {
    rows->offset_bytes =
        static_cast<std::uint64_t>(token * rows->strides[2] * foveal::core::size_of(rows->dtype));
    rows->shape[2] = 1;
  }
  step.k.shape[2] = step.v.shape[2] = token + 1;
  return step;
}

// The relative L2 error of the worst row.
double worst_error(const Array& found, const Array& expected) {
  const std::int64_t size = foveal::core::size_of(expected.dtype);
  const std::int64_t row_bytes = expected.shape.back() * size;
  double worst = 0;
  for (std::int64_t row = 0; row < std::ssize(expected.bytes); row += row_bytes) {
    double difference = 0;
    double norm = 0;
    for (std::int64_t at = row; at < row + row_bytes; at += size) {
      const double wanted = foveal::core::load_element(expected.bytes.data() + at, expected.dtype);
      difference +=
          std::pow(foveal::core::load_element(found.bytes.data() + at, found.dtype) - wanted, 2);
      norm += wanted * wanted;
    }
    worst = std::isnan(difference) ? HUGE_VAL : std::max(worst, std::sqrt(difference / norm));
  }
  return worst;
}

int run_demo(const char* path, const char* device_name) {
  foveal::files::SafetensorsFile sample(path);
  const Array expected = sample.read("expected");
  const foveal::Device device({.name = device_name});
  const foveal::DeviceInfo info = device.info();
  const Layer layer = upload(device, sample);
  const std::int64_t tokens = expected.shape[2];
  std::printf("Device:  %s, %s%s\n", std::data(info.name), std::data(info.description),
              info.is_software ? " (a software driver, so the times say little)" : "");
  if (foveal::is_cpu(info))
    std::printf("         %s%s\n", device_name == nullptr ? "No GPU was found, so this is " : "",
                std::data(info.driver));
  std::printf("Sample:  %s tokens, %s query heads of %s\n", std::to_string(tokens).c_str(),
              std::to_string(expected.shape[1]).c_str(), std::to_string(expected.shape[3]).c_str());

  // One prepared operation serves the prefill and every decode step.
  const foveal::Prepared prepared = device.prepare(layer.whole);
  const foveal::Buffer scratch = device.create_buffer(prepared.scratch_bytes());
  const auto show = [&](const char* title, const std::vector<foveal::Attend>& calls) {
    foveal::Recording recording = device.create_recording();
    for (const foveal::Attend& call : calls) recording.record(prepared.bind(call, scratch));
    Array found = Array::zeros(expected.dtype, expected.shape);
    layer.out.write(found.bytes.data(), found.bytes.size());
    // An idle GPU takes a while to come up to speed.
    double busy_seconds = 0;
    while (busy_seconds < 0.7) busy_seconds += std::max(recording.run(), 1e-4);
    const double seconds = recording.run();
    layer.out.read(found.bytes.data(), found.bytes.size());

    const std::string plan = device.explain(calls.back());
    const double error = worst_error(found, expected);
    std::printf("%-8s %s: %.1f us a call, worst row %.1e from the model's own output\n", title,
                plan.substr(0, plan.find('\n')).c_str(),
                1e6 * seconds / static_cast<double>(calls.size()), error);
    return error <= allowed_error;
  };

  std::vector<foveal::Attend> steps;
  steps.reserve(static_cast<std::size_t>(tokens));
  for (std::int64_t token = 0; token < tokens; ++token)
    steps.push_back(decode_step(layer.whole, token));
  const bool prefill_agrees = show("Prefill:", {layer.whole});
  const bool decode_agrees = show("Decode:", steps);
  const bool agrees = prefill_agrees && decode_agrees;
  std::printf("%s %.0e, which allows for the sample's rounding to f16.\n",
              agrees ? "Both are within" : "FAILED: the limit is", allowed_error);
  return agrees ? 0 : 1;
}

}  // namespace

int main(int count, char** words) {
  if (count != 2 && (count != 4 || std::string(words[2]) != "--device")) {
    static_cast<void>(std::fputs("usage: demo SAMPLE [--device NAME]\n", stderr));
    return 2;
  }
  try {
    return run_demo(words[1], count == 4 ? words[3] : nullptr);
  } catch (const std::exception& error) {
    static_cast<void>(std::fprintf(stderr, "demo: %s\n", error.what()));
    return 2;
  }
}
