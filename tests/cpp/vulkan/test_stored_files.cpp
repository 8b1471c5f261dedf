#include "host.hpp"
#include "spy.hpp"
#include "store/tuning_file.hpp"
#include "support.hpp"

namespace foveal::tests {
namespace {

TEST(Embedding, AnAdoptedDeviceReadsItsTuningAndWritesNothing) {
  const store::Path folder = store::unique_name(store::Path(testing::TempDir()) / "foveal", "test");
  const std::string name = folder.string();
  std::string warning;
  const DeviceOptions options{
      .without = FOVEAL_FEATURE_SUBGROUPS,
      .cache_folder = name.c_str(),
      .warn = [](void* text, const char* message) { *static_cast<std::string*>(text) = message; },
      .warn_user_data = &warning};
  Host host;
  host.handles.pipeline_cache = VK_NULL_HANDLE;
  const DeviceInfo info = host.adopt(options).info();
  EXPECT_FALSE(std::filesystem::exists(folder));

  const store::TuningFile file(folder, std::data(info.description), {}, {});
  const plan::Setting setting{FOVEAL_KERNEL_DECODE_TILED, "min_split_keys=32"};
  file.store({setting.kernel, FOVEAL_DTYPE_F32, 8}, &setting);
  const Attend call = signature({.q_length = 1, .head_dim = 8, .dtype = check::f32});
  EXPECT_NE(host.adopt(options).explain(call).find("(tuned: min_split_keys=32)"),
            std::string::npos);
  EXPECT_EQ(warning, "");

  const Device tuned = host.adopt(options);
  spy().failures["vkCreateComputePipelines"] = VK_ERROR_UNKNOWN;
  EXPECT_TRUE(fails_with("`foveal tune` chose", [&] { static_cast<void>(tuned.prepare(call)); }));
  spy().failures.clear();

  store::replace_file(file.path(), "{");
  EXPECT_EQ(host.adopt(options).explain(call).find("tuned"), std::string::npos);
  EXPECT_TRUE(warning.starts_with(file.path().string()));
  EXPECT_EQ(std::filesystem::remove_all(folder), 3);
}

}  // namespace
}  // namespace foveal::tests
