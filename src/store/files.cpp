#include "store/files.hpp"

#include <array>
#include <chrono>
#include <cstdlib>
#include <fstream>
#include <thread>
#include <utility>

#include "core/error.hpp"

namespace foveal::store {
namespace {

namespace fs = std::filesystem;

std::optional<Path> path_in(const char* variable) {
#ifdef _WIN32
  const Path::value_type* value = _wgetenv(Path(variable).c_str());
#else
  const Path::value_type* value = std::getenv(variable);
#endif
  return value != nullptr ? std::optional<Path>(value) : std::nullopt;
}

// A variable, and the folder below it. The first that holds an absolute path is used.
#ifdef _WIN32
constexpr std::array usual_folders{std::pair{"LOCALAPPDATA", "foveal"}};
#elif defined(__APPLE__)
constexpr std::array usual_folders{std::pair{"HOME", "Library/Caches/foveal"}};
#else
constexpr std::array usual_folders{std::pair{"XDG_CACHE_HOME", "foveal"},
                                   std::pair{"HOME", ".cache/foveal"}};
#endif

Path named_folder(const foveal_device_options& options) {
  if (options.cache_folder != nullptr) return path_from(options.cache_folder);
  if (std::optional<Path> folder = path_in("FOVEAL_CACHE_DIR")) return *folder;
  for (const auto& [variable, below] : usual_folders) {
    if (const Path home = path_in(variable).value_or(Path()); home.is_absolute())
      return home / below;
  }
  return {};
}

void check_written(const Path& path, const std::error_code& error) {
  core::require(!error, "{}: it cannot be written: {}", text_of(path), error.message());
}

// New folders are for their owner alone, whatever the umask, as they hold machine code.
void make_folder_for(const Path& path) {
  std::error_code error;
  Path folder;
  for (const Path& part : path.parent_path()) {
    folder /= part;
    if (fs::is_directory(folder, error)) continue;
    if (fs::create_directory(link_target(folder), error)) {
      std::error_code ignored;  // Some file systems have no permissions.
      fs::permissions(folder, fs::perms::owner_all, ignored);
    }
    check_written(path, error);
  }
}

}  // namespace

Path cache_folder(const foveal_device_options& options) {
  const Path folder = named_folder(options);
  std::error_code ignored;
  // The process may change its working folder while the device is open.
  return folder.empty() ? folder : fs::absolute(folder, ignored);
}

std::optional<std::string> read_file(const Path& path, std::size_t most_bytes) {
  std::error_code error;
  // A folder that cannot be entered is like one that is not there.
  if (!fs::exists(path, error)) return {};
  core::require(fs::is_regular_file(path, error), "it is not a plain file");
  std::ifstream stream(path, std::ios::binary | std::ios::ate);
  core::require(stream.is_open(), "it cannot be read: {}", system_error_text());
  const std::streamoff size = stream.tellg();
  core::require(std::cmp_less_equal(size, most_bytes) && size >= 0,
                "it has {} bytes, and the limit is {}", size, most_bytes);
  std::string bytes(static_cast<std::size_t>(size), '\0');
  stream.seekg(0).read(bytes.data(), size);
  core::require(stream.good(), "it cannot be read: {}", system_error_text());
  return bytes;
}

void replace_file(const Path& path, std::string_view bytes) {
  make_folder_for(path);
  OutputFile file(path);
  file.write(bytes);
  file.commit();
}

// Beside the file itself, to which several cache folders may link.
FileLock::FileLock(const Path& path) : lock_(link_target(path)) {
  make_folder_for(path);
  lock_ += ".lock";
  // A turn takes milliseconds, so after this long its holder has probably died.
  constexpr int most_waits = 500;
  for (int wait = 0; wait < most_waits; ++wait) {
    std::error_code error;
    if (fs::create_directory(lock_, error)) return;
    if (error != std::errc::file_exists) check_written(lock_.parent_path(), error);
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  core::fail(FOVEAL_ERROR_INVALID_ARGUMENT, "{}: remove it, unless another process is tuning",
             text_of(lock_));
}

FileLock::~FileLock() {
  std::error_code ignored;
  fs::remove(lock_, ignored);
}

}  // namespace foveal::store
