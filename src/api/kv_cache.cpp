#include "runtime/kv_cache.hpp"

#include <algorithm>
#include <utility>

#include "api/boundary.hpp"
#include "runtime/kv_file.hpp"

using namespace foveal;  // NOLINT(*-using-namespace): the entry points are outside it.
using api::given;

struct foveal_kv_cache {
  mutable runtime::KVCache object;  // Reading may first bring its stored keys up to date.
  core::Process process;
};

namespace {

template <class Struct>
Struct read_operation(const Struct* call, foveal_operation_kind kind, const char* header_name) {
  const foveal_operation& header = given(call, "the pointer to the call").operation;
  core::require(header.kind == kind, "the struct has to start with {}", header_name);
  auto copy = core::read_sized_struct<Struct>(call, header.struct_size);
  copy.operation.struct_size = sizeof copy;
  return copy;
}

template <class Number>
std::span<Number> per_sequence(const foveal_kv_cache* cache, Number* numbers, uint64_t count,
                               const char* name) {
  given(cache, "cache").object.check_count(count, name);
  return {&given(numbers, name), count};
}

}  // namespace

foveal_status foveal_create_kv_cache(foveal_device* device, const foveal_kv_cache_options* options,
                                     foveal_kv_cache** cache) {
  return api::create("KVCache", cache, [&] {
    return runtime::KVCache(given(device, "device").object,
                            core::read_sized_struct<foveal_kv_cache_options>(
                                options, given(options, "options").struct_size));
  });
}

foveal_status foveal_kv_cache_append(foveal_kv_cache* cache, const foveal_append* step) {
  return api::guarded("append", [&] {
    given(cache, "cache")
        .object.append(read_operation(step, FOVEAL_OPERATION_APPEND, "FOVEAL_APPEND"));
  });
}

foveal_status foveal_kv_cache_attend(foveal_kv_cache* cache, const foveal_attend* call,
                                     const foveal_rms_norm* norm, const foveal_rotary* rotary) {
  return foveal_kv_cache_attend_from(cache, 0, call, norm, rotary);
}

foveal_status foveal_kv_cache_attend_from(foveal_kv_cache* cache, int64_t first_key,
                                          const foveal_attend* call, const foveal_rms_norm* norm,
                                          const foveal_rotary* rotary) {
  return api::guarded("attention", [&] {
    given(cache, "cache")
        .object.attend(read_operation(call, FOVEAL_OPERATION_ATTEND, "FOVEAL_ATTEND"),
                       norm != nullptr ? *norm : foveal_rms_norm{},
                       rotary != nullptr ? *rotary : foveal_rotary{}, first_key);
  });
}

foveal_status foveal_kv_cache_lengths(const foveal_kv_cache* cache, int32_t* lengths,
                                      uint64_t count) {
  return api::guarded("KVCache", [&] {
    const std::span destination = per_sequence(cache, lengths, count, "lengths");
    std::ranges::copy(cache->object.lengths(), destination.begin());
  });
}

foveal_status foveal_kv_cache_truncate(foveal_kv_cache* cache, const int32_t* lengths,
                                       uint64_t count) {
  return api::guarded("truncate", [&] {
    given(cache, "cache").object.truncate(per_sequence(cache, lengths, count, "lengths"));
  });
}

foveal_status foveal_kv_cache_reorder(foveal_kv_cache* cache, const int32_t* entries,
                                      uint64_t count) {
  return api::guarded("reorder", [&] {
    given(cache, "cache").object.reorder(per_sequence(cache, entries, count, "entries"));
  });
}

foveal_status foveal_kv_cache_read(const foveal_kv_cache* cache, const foveal_tensor* k,
                                   const foveal_tensor* v) {
  return api::guarded("KVCache",
                      [&] { given(cache, "cache").object.read(given(k, "k"), given(v, "v")); });
}

foveal_status foveal_describe_kv_cache(const foveal_kv_cache* cache,
                                       foveal_kv_cache_options* options) {
  return api::guarded("KVCache", [&] {
    core::write_sized_struct(given(cache, "cache").object.options(), given(options, "options"));
  });
}

foveal_status foveal_kv_cache_grow(foveal_kv_cache* cache, int64_t capacity) {
  return api::guarded("grow", [&] { given(cache, "cache").object.grow(capacity); });
}

foveal_status foveal_copy_kv_cache(const foveal_kv_cache* cache, const int32_t* entries,
                                   uint64_t count, int64_t first_key, int64_t capacity,
                                   foveal_kv_cache** copy) {
  return api::create("copy", copy, [&] {
    core::require(entries == nullptr || (count >= 1 && count <= core::max_length),
                  "entries has {} numbers, outside the range 1 to {}", count, core::max_length);
    return given(cache, "cache")
        .object.copied({entries, entries != nullptr ? count : 0}, first_key, capacity);
  });
}

foveal_status foveal_save_kv_cache(const foveal_kv_cache* cache, const char* path) {
  return api::guarded("save", [&] {
    runtime::KVFile contents(given(cache, "cache").object);
    store::OutputFile file(store::path_from(&given(path, "path")));
    contents.write([&](std::span<const std::byte> bytes) { file.write(bytes); });
    file.commit();
  });
}

foveal_status foveal_load_kv_cache(foveal_device* device, const char* path,
                                   foveal_kv_cache** cache) {
  return api::create("load", cache, [&] {
    const auto& on = given(device, "device").object;
    return store::concerning(&given(path, "path"), [&] {
      return runtime::KVFile::read(on, store::InputFile(store::path_from(path)));
    });
  });
}

foveal_status foveal_serialize_kv_cache(const foveal_kv_cache* cache, void* bytes,
                                        uint64_t* size_bytes) {
  return api::guarded("serialize", [&] {
    runtime::KVFile contents(given(cache, "cache").object);
    const std::uint64_t room =
        std::exchange(given(size_bytes, "size_bytes"), contents.size_bytes());
    if (bytes == nullptr) return;
    core::require(room >= *size_bytes, "the cache takes {} bytes, but there is room for {}",
                  *size_bytes, room);
    auto* next = static_cast<std::byte*>(bytes);
    contents.write(
        [&](std::span<const std::byte> piece) { next = std::ranges::copy(piece, next).out; });
  });
}

foveal_status foveal_deserialize_kv_cache(foveal_device* device, const void* bytes,
                                          uint64_t size_bytes, foveal_kv_cache** cache) {
  return api::create("deserialize", cache, [&] {
    core::require(bytes != nullptr || size_bytes == 0, "bytes is null");
    const std::span contents(static_cast<const std::byte*>(bytes), size_bytes);
    return runtime::KVFile::read(given(device, "device").object, store::InputFile(contents));
  });
}

void foveal_release_kv_cache(foveal_kv_cache* cache) { api::release(cache); }
