// A valid file is put together and then damaged, or else the input is the file.
#include <algorithm>
#include <fstream>
#include <random>

#include "choices.hpp"
#include "files/npy.hpp"
#include "files/safetensors.hpp"

namespace foveal::fuzz {
namespace {

struct StoredArray {
  const files::StoredType* type;
  std::string shape;
  std::string data;
};

StoredArray any_array(Choices& choices) {
  StoredArray array{files::find_stored_type(
      &files::StoredType::npy_name, choices.pick({"f4", "f2", "V2", "i4", "b1", "f8", "i8"}))};
  Shape shape(static_cast<std::size_t>(choices.between(0, 5)));
  array.data.resize(array.type->size_bytes);
  for (std::int64_t& size : shape) {
    size = choices.pick({1, 2, 3, 0});
    array.data.resize(array.data.size() * static_cast<std::size_t>(size));
    size = choices.mostly(size);
  }
  array.shape = core::join(shape, ", ");
  for (char& byte : std::span(array.data).first(std::min<std::size_t>(array.data.size(), 8)))
    byte = static_cast<char>(choices.byte());
  return array;
}

std::string after_its_length(Choices& choices, const std::string& header,
                             std::size_t length_bytes) {
  const std::int64_t length = choices.mostly(std::ssize(header));
  return std::string(reinterpret_cast<const char*>(&length), length_bytes) + header;
}

std::string any_npy(Choices& choices) {
  const StoredArray array = any_array(choices);
  const char byte_order = choices.pick({'<', '>', '|'});
  const std::string header =
      core::format("{{'descr': '{}{}', 'fortran_order': {}, 'shape': ({}), }}\n", byte_order,
                   array.type->npy_name, choices.pick({"False", "True"}), array.shape);
  const auto version = static_cast<char>(choices.between(1, 3));
  return std::string("\x93NUMPY") + version + '\0' +
         after_its_length(choices, damaged(choices, header), version == 1 ? 2 : 4) + array.data;
}

std::string any_safetensors(Choices& choices) {
  std::string header = R"({"__metadata__":{"format":"pt"})";
  std::string data;
  for (const char* name : {"q", "k"}) {
    const StoredArray array = any_array(choices);
    const std::int64_t begin = choices.mostly(std::ssize(data));
    data += array.data;
    header += core::format(R"(,"{}":{{"dtype":"{}","shape":[{}],"data_offsets":[{},{}]}})", name,
                           array.type->safetensors_name, array.shape, begin,
                           choices.mostly(std::ssize(data)));
  }
  return after_its_length(choices, damaged(choices, header + "}"), 8) + data;
}

class TemporaryFile {
 public:
  TemporaryFile() = default;
  TemporaryFile(const TemporaryFile&) = delete;
  TemporaryFile& operator=(const TemporaryFile&) = delete;
  ~TemporaryFile() { remove(); }

  const std::filesystem::path& holding(const std::string& bytes) {
    remove();  // Some file systems wait for the disk when a file is written over.
    std::ofstream(path_, std::ios::binary) << bytes;
    return path_;
  }

 private:
  void remove() const {
    std::error_code ignored;
    std::filesystem::remove(path_, ignored);
  }

  std::filesystem::path path_ = std::filesystem::temp_directory_path() /
                                core::format("foveal-fuzz-{:08x}", std::random_device{}());
};

void expect_whole(const files::Array& array) {
  expect(array.bytes.size() == files::stored_bytes(files::stored_type_of(array.dtype), array.shape),
         "an array has the bytes that its shape needs");
  expect(array.view().rank == array.shape.size(), "an array can be viewed");
}

template <class Read>
bool read_any(Input input, std::string (*any_file)(Choices&), Read read) {
  static TemporaryFile file;
  Choices choices(input);
  const std::string bytes = choices.one_in(8)
                                ? std::string(choices.rest().begin(), choices.rest().end())
                                : damaged(choices, any_file(choices));
  const std::filesystem::path& path = file.holding(bytes);
  try {
    read(path);
  } catch (const core::Error& error) {
    expect(std::string_view(error.what()).starts_with(path.string()), "a refusal names the file");
    return false;
  }
  return true;
}

}  // namespace

bool fuzz_npy(Input input) {
  return read_any(input, any_npy, [](const auto& path) { expect_whole(files::read_npy(path)); });
}

bool fuzz_safetensors(Input input) {
  return read_any(input, any_safetensors, [](const auto& path) {
    files::SafetensorsFile file(path);
    for (const char* name : {"q", "k"}) expect_whole(file.read(name));
  });
}

}  // namespace foveal::fuzz
