// Any row of calls on one cache. After each, the cache has to hold what a plain model of it does.
#include <algorithm>
#include <cmath>

#include "tensors.hpp"

namespace foveal::fuzz {
namespace {

class ModelledCache {
 public:
  ModelledCache(Choices& choices, const KVCacheOptions& options, foveal_kv_cache* cache)
      : choices_(choices),
        options_(options),
        cache_(cache, foveal_release_kv_cache),
        keys_(static_cast<std::size_t>(options.batch)) {}

  void step() {
    switch (choices_.between(0, 5)) {
      case 0:
      case 1: append(); break;
      case 2: attend(); break;
      case 3: truncate(); break;
      case 4: reorder(); break;
      default: replace();
    }
    compare();
  }

 private:
  [[nodiscard]] Shape rows(std::int64_t tokens) const {
    return {options_.batch, options_.kv_heads, tokens, options_.head_dim};
  }
  [[nodiscard]] std::vector<float> room_for(std::int64_t tokens) const {
    return std::vector<float>(
        static_cast<std::size_t>(options_.batch * options_.kv_heads * tokens * options_.head_dim));
  }
  template <class Highest>
  std::vector<std::int32_t> per_sequence(Highest highest) {
    std::vector<std::int32_t> numbers(keys_.size());
    for (std::size_t sequence = 0; sequence < numbers.size(); ++sequence)
      numbers[sequence] =
          static_cast<std::int32_t>(choices_.mostly(choices_.between(0, highest(sequence))));
    return numbers;
  }

  // Every element of a token is the same small whole number.
  void append() {
    const std::int64_t tokens = choices_.between(0, 6);
    const std::vector<std::int32_t> counts = per_sequence([&](std::size_t) { return tokens; });
    const auto first = static_cast<float>(choices_.between(1, 20));
    const auto value = [&](std::int64_t token) { return first + static_cast<float>(token); };
    std::vector<float> values = room_for(tokens);
    for (std::int64_t at = 0; at < std::ssize(values); ++at)
      values[static_cast<std::size_t>(at)] = value(at / options_.head_dim % tokens);
    const Append call{.operation = FOVEAL_APPEND,
                      .k = tensor(values.data(), rows(tokens)),
                      .v = call.k,
                      .q_lengths = tensor(counts.data(), {options_.batch})};
    if (!accepted(foveal_kv_cache_append(cache_.get(), &call))) return;
    for (std::size_t sequence = 0; sequence < keys_.size(); ++sequence) {
      for (std::int32_t token = 0; token < counts[sequence]; ++token)
        keys_[sequence].push_back(value(token));
    }
  }

  void attend() {
    Tensors tensors(choices_, Memory::real);
    const std::int64_t tokens = choices_.between(0, 6);
    const Attend call{.operation = FOVEAL_ATTEND,
                      .q = tensors.floats(rows(tokens)),
                      .out = tensors.floats(rows(tokens)),
                      .causal = choices_.one_in(2),
                      .window = choices_.mostly(0),
                      .mask = tensors.maybe(tensors.floats({options_.capacity})),
                      .q_lengths = tensors.maybe(tensors.integers({options_.batch}, 0, tokens))};
    const RmsNorm norm{.weight = tensors.maybe(tensors.floats({options_.head_dim}))};
    const Tensor table = tensors.maybe(tensors.floats({options_.capacity, options_.head_dim / 2}));
    const Rotary rotary{.cos = table, .sin = table};
    const auto before = tensors.host_memory();
    if (!accepted(foveal_kv_cache_attend(cache_.get(), &call, &norm, &rotary)))
      expect(tensors.host_memory() == before, "a failed call leaves host memory alone");
  }

  void truncate() {
    const auto lengths =
        per_sequence([&](std::size_t sequence) { return std::ssize(keys_[sequence]); });
    if (!accepted(foveal_kv_cache_truncate(cache_.get(), lengths.data(), lengths.size()))) return;
    for (std::size_t sequence = 0; sequence < keys_.size(); ++sequence)
      keys_[sequence].resize(static_cast<std::size_t>(lengths[sequence]));
  }

  void reorder() {
    const auto entries = per_sequence([&](std::size_t) { return options_.batch - 1; });
    if (!accepted(foveal_kv_cache_reorder(cache_.get(), entries.data(), entries.size()))) return;
    const std::vector<std::vector<float>> before = keys_;
    for (std::size_t sequence = 0; sequence < keys_.size(); ++sequence)
      keys_[sequence] = before.at(static_cast<std::size_t>(entries[sequence]));
  }

  // The cache gives way to its copy, which may be larger or come from its file.
  void replace() {
    foveal_kv_cache* copy = nullptr;
    const std::int64_t capacity = options_.capacity + choices_.between(0, 3);
    if (capacity == options_.capacity) {
      std::uint64_t size_bytes = 0;
      detail::check(foveal_serialize_kv_cache(cache_.get(), nullptr, &size_bytes));
      std::vector<std::byte> bytes(size_bytes);
      detail::check(foveal_serialize_kv_cache(cache_.get(), bytes.data(), &size_bytes));
      detail::check(foveal_deserialize_kv_cache(cpu().handle(), bytes.data(), size_bytes, &copy));
    } else {
      detail::check(foveal_copy_kv_cache(cache_.get(), nullptr, 0, 0, capacity, &copy));
    }
    cache_.reset(copy, foveal_release_kv_cache);
    options_.capacity = capacity;
  }

  void compare() const {
    std::vector<std::int32_t> lengths(keys_.size());
    detail::check(foveal_kv_cache_lengths(cache_.get(), lengths.data(), lengths.size()));
    std::vector<float> k = room_for(options_.capacity);
    std::vector<float> v = k;
    const Tensor k_view = tensor(k.data(), rows(options_.capacity));
    const Tensor v_view = tensor(v.data(), rows(options_.capacity));
    detail::check(foveal_kv_cache_read(cache_.get(), &k_view, &v_view));
    const auto are_near = [](float a, float b) { return std::abs(a - b) < 0.25F; };
    expect(options_.dtype == FOVEAL_DTYPE_I8 ? std::ranges::equal(k, v, are_near) : k == v,
           "K and V are kept alike");
    for (std::int64_t sequence = 0; sequence < options_.batch; ++sequence) {
      const std::vector<float>& keys = keys_[static_cast<std::size_t>(sequence)];
      expect(lengths[static_cast<std::size_t>(sequence)] == std::ssize(keys), "a length is right");
      // A ring has to keep what the next token sees. Of each sequence, the last head is looked at.
      const std::int64_t needed = options_.window != 0 ? options_.window - 1 : options_.capacity;
      const std::int64_t first_slot = ((sequence + 1) * options_.kv_heads - 1) * options_.capacity;
      for (auto at = std::max<std::int64_t>(std::ssize(keys) - needed, 0); at < std::ssize(keys);
           ++at) {
        const float found =
            k[static_cast<std::size_t>((first_slot + at % options_.capacity) * options_.head_dim)];
        expect(std::abs(found - keys[static_cast<std::size_t>(at)]) < 0.25F, "a key is kept");
      }
    }
  }

  Choices& choices_;
  KVCacheOptions options_;
  std::shared_ptr<foveal_kv_cache> cache_;
  std::vector<std::vector<float>> keys_;
};

}  // namespace

bool fuzz_kv_cache(Input input) {
  Choices choices(input);
  // A valid cache stays small.
  const auto size = [&](std::int64_t highest) {
    const std::int64_t chosen = choices.mostly(choices.between(1, highest));
    return chosen > 20 && chosen <= std::int64_t{1} << 28U ? highest : chosen;
  };
  const KVCacheOptions options{
      .struct_size = sizeof options,
      .batch = size(3),
      .kv_heads = size(2),
      .capacity = size(16),
      .head_dim = size(5),
      .dtype = static_cast<foveal_dtype>(choices.mostly(choices.pick<std::int64_t>(
          {FOVEAL_DTYPE_F32, FOVEAL_DTYPE_F16, FOVEAL_DTYPE_BF16, FOVEAL_DTYPE_I8}))),
      .window = choices.one_in(2) ? size(6) : 0};
  foveal_kv_cache* cache = nullptr;
  if (!accepted(foveal_create_kv_cache(cpu().handle(), &options, &cache))) return false;
  ModelledCache modelled(choices, options, cache);
  for (int step = 0; step < 16 && !choices.rest().empty(); ++step) modelled.step();
  return true;
}

}  // namespace foveal::fuzz
