// The files that Foveal keeps between runs. test_tune.py has them on a real device.
#include <thread>

#include "store/blobs.hpp"
#include "store/tuning_file.hpp"
#include "store/tuning_format.hpp"
#include "support.hpp"

namespace foveal::tests {
namespace {

class Store : public testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove_all(folder_); }

  store::TuningFile tuning_file() {
    return {folder_, "Some GPU (TM)", plan::profile_named("phone"),
            [this](const std::string& warning) { warnings_ += warning + "\n"; }};
  }
  // Returns how many rows are usable.
  std::size_t load(const std::string& text) {
    warnings_.clear();
    store::replace_file(tuning_file().path(), text);
    return tuning_file().load().size();
  }
  [[nodiscard]] testing::AssertionResult warned_of(const std::string& words) const {
    return testing::AssertionResult(warnings_.find(words) != std::string::npos) << warnings_;
  }

  store::Path folder_ = store::unique_name(store::Path(testing::TempDir()) / "foveal", "test");
  std::string warnings_;
};

std::string file_with(const std::string& rows) {
  return R"({"foveal_tuning": 1, "device": "vulkan-some-gpu-tm", "rows": [)" + rows + "]}";
}

std::string tiled_row(const std::string& more) {
  return R"({"kernel": "prefill_tiled", "cache": "f16", "head_dim": 64, )" + more + "}";
}

constexpr plan::TunedKey stored_key{FOVEAL_KERNEL_DECODE_TILED, FOVEAL_DTYPE_I8, 128, 4};

// Every later release has to read this text, under this name.
TEST_F(Store, ReadsTheFirstFormat) {
  EXPECT_EQ(tuning_file().path(), folder_ / "tuning" / "vulkan-some-gpu-tm.json");
  const store::ParsedTuning parsed = store::parse_tuning(
      file_with(R"({"kernel": "decode_matrix", "cache": "i8", "head_dim": 128, "group": 4,
                    "use": "decode_tiled", "tunables": {"workgroups_per_core": 8}})"),
      "vulkan-some-gpu-tm");
  ASSERT_EQ(parsed.rows.size(), 1);
  EXPECT_EQ(to_text(parsed.rows[0].key), "decode_matrix, i8, head size 128, group 4");
  EXPECT_EQ(parsed.rows[0].setting.kernel, FOVEAL_KERNEL_DECODE_TILED);
  EXPECT_EQ(parsed.rows[0].setting.tunables, "workgroups_per_core=8");
}

TEST_F(Store, UsesEveryRowThatTheFirstReleaseWrote) {
  std::filesystem::create_directories(folder_);
  std::filesystem::copy(FOVEAL_RELEASES "/0.1/tuning", folder_ / "tuning");
  std::vector<std::string> rows;
  for (const char* profile : {"nvidia", "webgpu-nvidia"}) {
    const store::TuningFile file(folder_, "Some GPU", plan::profile_named(profile),
                                 [](const std::string& warning) { ADD_FAILURE() << warning; });
    for (const auto& [key, setting] : file.load()) {
      rows.push_back(
          core::format("{}: {} {}", to_text(key), plan::name_of(setting.kernel), setting.tunables));
    }
  }
  const std::vector<std::string> expected{
      "decode_matrix, f16, head size 576, group 128: decode_matrix workgroups_per_core=1",
      "decode_matrix, i8, head size 64, group 8: decode_tiled thread_rows=4,min_split_keys=256",
      std::string("prefill_matrix, bf16, head size 128: ") +
          "prefill_matrix_shared teams=2,channel_slices=2,key_blocks=1",
      "prefill_matrix, f16, head size 128: prefill_matrix teams=4,key_blocks=2",
      std::string("prefill_tiled, f32, head size 64: ") +
          "prefill_tiled workgroup_threads=128,staged_steps=2,unrolled_vectors=4"};
  EXPECT_EQ(rows, expected);
}

TEST_F(Store, IgnoresABadFileWithAWarning) {
  const std::vector<std::array<std::string, 2>> files{
      {"", "not JSON"},
      {"{\n\"rows\": [\xff", "see line 2"},
      {"[1e999]", "too large"},
      {"[]", "no tuning file"},
      {std::string(50'000, '[') + std::string(50'000, ']'), "nested"},
      {std::string(2'000'000, ' '), "the limit is"},
      {R"({"foveal_tuning": 2})", "newer Foveal"},
      {R"({"foveal_tuning": 1, "device": "other", "rows": []})", "another device"},
      {R"({"foveal_tuning": 1, "device": "vulkan-some-gpu-tm"})", "rows is missing"}};
  for (const auto& [text, cause] : files) {
    EXPECT_EQ(load(text), 0);
    EXPECT_TRUE(warned_of(tuning_file().path().string() + " is ignored"));
    EXPECT_TRUE(warned_of(cause));
  }
}

TEST_F(Store, IgnoresABadRowAndKeepsTheOthers) {
  const std::vector<std::array<std::string, 2>> rows{
      {R"("tunables": {"warps": 2})", R"(no tunable "warps")"},
      {R"("tunables": {"thread_rows": 0})", "from 1 to 8"},
      {R"("tunables": {"thread_rows": 4294967297})", "from 1 to 8"},
      {R"("tunables": {"thread_rows": -1})", "from 1 to 8"},
      {R"("tunables": {"thread_rows": "2"})", "from 1 to 8"},
      {R"("tunables": {"workgroup_threads": 1024})", "do not fit"},
      {R"("tunables": [])", "must be an object"},
      {R"("tunables": {}, "group": 3)", "power of two"},
      {R"("tunables": {}, "length": 3)", "unknown member"},
      {R"("tunables": {}, "use": "flash")", "must name a kernel"},
      {R"("tunables": {}, "use": "decode_tiled")", "other family"},
      {R"("tunables": {}, "use": "prefill_dot2")", "no dot product"},
      {R"("tunables": {}, "use": "prefill_matrix")", "no usable f16 matrices"}};
  const std::string good = tiled_row(R"("tunables": {"thread_rows": 1, "key_blocks": 1})");
  for (const auto& [row, cause] : rows) {
    EXPECT_EQ(load(file_with(core::format("{},{}", tiled_row(row), good))), 1) << row;
    EXPECT_TRUE(warned_of(cause));
  }
}

TEST_F(Store, ChangesOneRowAndKeepsEvenThoseThatItCannotUse) {
  EXPECT_EQ(load(file_with(tiled_row(R"("tunables": {"warps": 2})"))), 0);
  for (const char* tunables : {"min_split_keys=32", "min_split_keys=64"}) {
    const plan::Setting setting{stored_key.kernel, tunables};
    tuning_file().store(stored_key, &setting);
    const std::vector<plan::TunedRow> rows = tuning_file().load();
    ASSERT_EQ(rows.size(), 1);
    EXPECT_EQ(rows[0].key, stored_key);
    EXPECT_EQ(rows[0].setting.tunables, tunables);
  }
  tuning_file().store(stored_key, nullptr);
  warnings_.clear();
  EXPECT_TRUE(tuning_file().load().empty());
  EXPECT_TRUE(warned_of("warps"));
}

TEST_F(Store, SetsANewerFileAside) {
  const std::string newer = R"({"foveal_tuning": 2})";
  load(newer);
  tuning_file().store(stored_key, nullptr);
  int copies = 0;
  for (const auto& sequence : std::filesystem::directory_iterator(folder_ / "tuning"))
    copies += store::read_file(sequence.path(), 1000) == newer ? 1 : 0;
  EXPECT_EQ(copies, 1);
  EXPECT_TRUE(warned_of(".old: it is from a newer Foveal"));
}

TEST_F(Store, KeepsTheLinkToAFileAndItsMode) {
  namespace fs = std::filesystem;
  const store::Path link = tuning_file().path();
  const store::Path target = folder_ / "mine.json";
  fs::create_directories(link.parent_path());
  fs::create_symlink("../mine.json", link);
  const plan::Setting setting{stored_key.kernel, "min_split_keys=32"};
  tuning_file().store(stored_key, &setting);
  constexpr fs::perms mode = fs::perms::owner_all | fs::perms::group_read;
  fs::permissions(target, mode);
  for (const std::string& text : {file_with(""), std::string("corrupt")}) {
    store::replace_file(target, text);
    tuning_file().store(stored_key, &setting);
    EXPECT_TRUE(fs::is_symlink(link));
    EXPECT_EQ(status(target).permissions(), mode);
    EXPECT_EQ(tuning_file().load().size(), 1);
  }
}

TEST_F(Store, MakesTheFolderThatALinkNames) {
  std::filesystem::create_directories(folder_);
  std::filesystem::create_symlink("elsewhere", folder_ / "pipelines");
  store::Blobs(folder_ / "pipelines").save(1, "machine code");
  EXPECT_EQ(store::Blobs(folder_ / "elsewhere").load(1), "machine code");
}

TEST_F(Store, LosesNoRowBetweenWritersAtOnce) {
  std::vector<std::thread> writers(8);
  plan::TunedKey key = stored_key;
  for (std::thread& writer : writers) {
    key.head_dim -= 8;
    writer = std::thread([file = tuning_file(), key] {
      const plan::Setting setting{key.kernel, "thread_rows=1"};
      file.store(key, &setting);
    });
  }
  for (std::thread& writer : writers) writer.join();
  EXPECT_EQ(tuning_file().load().size(), writers.size());
}

TEST_F(Store, MakesFoldersThatOnlyTheirOwnerCanWrite) {
  tuning_file().store(stored_key, nullptr);
  for (const store::Path& folder : {folder_, folder_ / "tuning"})
    EXPECT_EQ(status(folder).permissions(), std::filesystem::perms::owner_all) << folder;
}

TEST_F(Store, GivesOutNoBlobThatIsDamagedOrAnothers) {
  const std::string file = store::sealed(7, "machine code");
  EXPECT_EQ(store::unsealed(7, file), "machine code");
  EXPECT_EQ(store::unsealed(8, file), "");
  EXPECT_EQ(store::unsealed(7, file + "!"), "");
  for (std::size_t at = 0; at < file.size(); ++at) {
    std::string flipped = file;
    flipped[at] ^= 1;
    EXPECT_EQ(store::unsealed(7, flipped), "");
    EXPECT_EQ(store::unsealed(7, file.substr(0, at)), "");
  }
}

TEST_F(Store, DropsTheBlobsUnusedForLongestAndNothingElse) {
  store::replace_file(folder_ / "notes.txt", "mine");
  const std::string blob(1000, 'x');
  for (const store::BlobLimits limits : {store::BlobLimits{.bytes = 2500}, {.files = 2}}) {
    const store::Blobs blobs(folder_, limits);
    const auto later = [] { std::this_thread::sleep_for(std::chrono::milliseconds(20)); };
    blobs.save(1, blob);
    blobs.save(2, blob);
    later();
    EXPECT_EQ(blobs.load(1), blob);
    later();
    blobs.save(3, blob);
    EXPECT_EQ(blobs.load(2), "");
    EXPECT_EQ(blobs.load(1), blob);
    later();
    EXPECT_EQ(blobs.load(3), blob);
    later();
  }
  EXPECT_TRUE(std::filesystem::exists(folder_ / "notes.txt"));
}

}  // namespace
}  // namespace foveal::tests
