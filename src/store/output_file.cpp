#include "store/output_file.hpp"

#ifndef _WIN32
#include <sys/stat.h>
#include <unistd.h>
#endif

#include <algorithm>
#include <cerrno>
#include <random>
#include <system_error>
#include <tuple>
#include <utility>

#include "core/error.hpp"

namespace foveal::store {
namespace {

namespace fs = std::filesystem;

// A mode means something else under another owner. Only root can give a file away, though.
void copy_owner([[maybe_unused]] const Path& from, [[maybe_unused]] const Path& to) {
#ifndef _WIN32
  struct stat old{};
  if (stat(from.c_str(), &old) == 0 && chown(to.c_str(), old.st_uid, old.st_gid) != 0)
    std::ignore = chown(to.c_str(), geteuid(), old.st_gid);
#endif
}

}  // namespace

Path link_target(Path path) {
  constexpr int most_links = 40;  // As in Linux. A loop then fails where the path is used.
  for (int link = 0; link < most_links; ++link) {
    std::error_code is_no_link;
    const Path next = fs::read_symlink(path, is_no_link);
    if (is_no_link) break;
    path = path.parent_path() / next;
  }
  return path;
}

Path unique_name(const Path& path, std::string_view ending) {
  // A name has at most 255 bytes, and on some systems has to be whole characters.
  std::string name = text_of(path.filename());
  std::size_t end = std::min<std::size_t>(name.size(), 200);
  while (end > 0 && (static_cast<unsigned char>(name[end]) & 0xc0U) == 0x80) --end;
  name.resize(end);
  return path.parent_path() /
         path_from(core::format("{}.{:08x}.{}", name, std::random_device{}(), ending));
}

std::string system_error_text() { return std::generic_category().message(errno); }

OutputFile::OutputFile(Path path) : path_(std::move(path)), target_(link_target(path_)) {
  std::error_code ignored;
  const fs::file_status old = fs::status(path_, ignored);
  core::require(!is_directory(old), "{}: it is a folder", text_of(path_));
  const bool replaces = !is_other(old) && old.type() != fs::file_type::not_found;
  // Renaming would get past a read-only file, and over a loop of links.
  if (replaces) check(std::ofstream(path_, std::ios::app).is_open());
  if (!is_other(old)) draft_ = unique_name(target_, "partial");
  stream_.open(draft_.empty() ? path_ : draft_, std::ios::binary);
  check(stream_.is_open());
  if (replaces) {
    copy_owner(target_, draft_);
    fs::permissions(draft_, old.permissions(), ignored);  // Some file systems have none.
  }
}

OutputFile::~OutputFile() {
  stream_.close();
  std::error_code ignored;
  fs::remove(draft_, ignored);
}

void OutputFile::check(bool succeeded) const {
  if (succeeded) return;
  const std::string cause = system_error_text();
  core::fail(FOVEAL_ERROR_INVALID_ARGUMENT, "{}: it cannot be written: {}", text_of(path_), cause);
}

void OutputFile::write(std::span<const std::byte> bytes) {
  stream_.write(reinterpret_cast<const char*>(bytes.data()),
                static_cast<std::streamsize>(bytes.size()));
  check(stream_.flush().good());
}

void OutputFile::commit() {
  stream_.close();
  check(stream_.good());
  std::error_code error;
  if (!draft_.empty()) fs::rename(draft_, target_, error);
  core::require(!error, "{}: it cannot be replaced: {}", text_of(path_), error.message());
}

}  // namespace foveal::store
