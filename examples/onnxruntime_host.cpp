// Opens a model in ONNX Runtime with Foveal's provider, and makes a cache where the model reads it.
//
//   onnxruntime_host libfoveal_onnxruntime.so model.onnx DEVICE NAME_OF_A_PAST
#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <iostream>
#include <string>
#include <vector>

namespace {

void open_model(const char* plugin, const char* model, const char* device, const char* past_name) {
  Ort::Env env;
  Ort::SessionOptions options;
  env.RegisterExecutionProviderLibrary("foveal", plugin);
  Ort::KeyValuePairs settings;
  settings.Add("device", device);
  for (const Ort::ConstEpDevice& listed : env.GetEpDevices()) {
    if (listed.EpName() != std::string("FovealExecutionProvider")) continue;
    options.AppendExecutionProvider_V2(env, {listed}, settings);
  }
  const Ort::Session session(env, model, options);

  const std::vector<std::string> inputs = session.GetInputNames();
  const auto past = static_cast<std::size_t>(std::ranges::find(inputs, past_name) - inputs.begin());
  const Ort::Allocator allocator(session, session.GetMemoryInfoForInputs().at(past));
  const std::vector<std::int64_t> shape{1, 2, 96, 32};
  const Ort::Value cache = Ort::Value::CreateTensor<float>(allocator, shape.data(), shape.size());
  std::cout << "the cache is in the memory of " << cache.GetTensorMemoryInfo().GetAllocatorName()
            << '\n';
}

}  // namespace

int main(int count, char** arguments) {
  if (count != 5) {
    std::cerr << "usage: onnxruntime_host PLUGIN MODEL DEVICE NAME_OF_A_PAST\n";
    return 2;
  }
  try {
    open_model(arguments[1], arguments[2], arguments[3], arguments[4]);
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
