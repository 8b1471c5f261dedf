#include "files/safetensors.hpp"

#include <ranges>

namespace foveal::files {

SafetensorsFile::SafetensorsFile(const std::string& path)
    : path_(path), file_(store::concerning(path_, [&] {
        return store::Safetensors(store::InputFile(store::path_from(path)),
                                  " (.npy files go with --q, --k and --v)");
      })) {}

void SafetensorsFile::require(const std::string& name) const {
  store::concerning(path_, [&] { static_cast<void>(file_.tensor(name)); });
}

Array SafetensorsFile::read(const std::string& name) {
  require(name);
  return store::concerning(core::format("{}: the tensor {:?}", path_, name), [&] {
    const store::ListedTensor& listed = file_.tensor(name);
    const StoredType* type = find_stored_type(&StoredType::safetensors_name, listed.dtype);
    core::require(type != nullptr,
                  "its dtype is {:?}; F16, BF16, F32, F64, I32, I64 and BOOL can be read",
                  listed.dtype);
    const std::uint64_t needed = stored_bytes(*type, listed.shape);
    core::require(needed == listed.size_bytes, "its shape [{}] needs {} bytes, but it has {}",
                  core::join(listed.shape, ", "), needed, listed.size_bytes);
    return decode(*type, listed.shape, file_.read(name, 0, needed));
  });
}

void write_safetensors(store::OutputFile& file, const std::map<std::string, const Array*>& arrays) {
  std::vector<store::ListedTensor> listed;
  listed.reserve(arrays.size());
  for (const auto& [name, array] : arrays)
    listed.push_back({name, std::string(stored_type_of(array->dtype).safetensors_name),
                      array->shape, array->bytes.size()});
  file.write(store::safetensors_header(listed));
  for (const Array* array : arrays | std::views::values) file.write(array->bytes);
}

}  // namespace foveal::files
