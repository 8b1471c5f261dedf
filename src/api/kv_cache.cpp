#include "runtime/kv_cache.hpp"

#include <algorithm>

#include "api/boundary.hpp"

using namespace foveal;  // NOLINT(*-using-namespace): the entry points are outside it.
using api::given;

struct foveal_kv_cache {
  runtime::KVCache object;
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
std::span<Number> per_entry(const foveal_kv_cache* cache, Number* numbers, uint64_t count,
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
  return api::guarded("attention", [&] {
    given(cache, "cache")
        .object.attend(read_operation(call, FOVEAL_OPERATION_ATTEND, "FOVEAL_ATTEND"),
                       norm != nullptr ? *norm : foveal_rms_norm{},
                       rotary != nullptr ? *rotary : foveal_rotary{});
  });
}

foveal_status foveal_kv_cache_lengths(const foveal_kv_cache* cache, int32_t* lengths,
                                      uint64_t count) {
  return api::guarded("KVCache", [&] {
    const std::span destination = per_entry(cache, lengths, count, "lengths");
    std::ranges::copy(cache->object.lengths(), destination.begin());
  });
}

foveal_status foveal_kv_cache_truncate(foveal_kv_cache* cache, const int32_t* lengths,
                                       uint64_t count) {
  return api::guarded("truncate", [&] {
    given(cache, "cache").object.truncate(per_entry(cache, lengths, count, "lengths"));
  });
}

foveal_status foveal_kv_cache_reorder(foveal_kv_cache* cache, const int32_t* entries,
                                      uint64_t count) {
  return api::guarded("reorder", [&] {
    given(cache, "cache").object.reorder(per_entry(cache, entries, count, "entries"));
  });
}

foveal_status foveal_kv_cache_read(const foveal_kv_cache* cache, const foveal_tensor* k,
                                   const foveal_tensor* v) {
  return api::guarded("KVCache",
                      [&] { given(cache, "cache").object.read(given(k, "k"), given(v, "v")); });
}

void foveal_release_kv_cache(foveal_kv_cache* cache) { api::release(cache); }
