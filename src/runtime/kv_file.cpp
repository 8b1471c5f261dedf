#include "runtime/kv_file.hpp"

#include <algorithm>
#include <bit>
#include <cctype>
#include <charconv>
#include <cstring>
#include <numeric>
#include <utility>

#include "core/error.hpp"
#include "core/limits.hpp"

namespace foveal::runtime {
namespace {

constexpr const char* file_kind = "foveal.KVCache";
constexpr std::int64_t file_version = 1;
constexpr std::array part_names{"k", "v", "k_scales", "v_scales"};
constexpr auto listed_sizes =
    std::to_array<std::pair<const char*, std::int64_t foveal_kv_cache_options::*>>({
        {"kv_heads", &foveal_kv_cache_options::kv_heads},
        {"capacity", &foveal_kv_cache_options::capacity},
        {"head_dim", &foveal_kv_cache_options::head_dim},
        {"value_dim", &foveal_kv_cache_options::value_dim},
        {"window", &foveal_kv_cache_options::window},
    });

std::string listed_dtype(foveal_dtype dtype) {
  std::string name = core::has_blocks(dtype) ? "u8" : core::name_of(dtype);
  for (char& letter : name) letter = static_cast<char>(std::toupper(letter));
  return name;
}

std::string text_in(const store::Safetensors& file, const char* key) {
  const auto found = file.metadata().find(key);
  return found != file.metadata().end() ? found->second : "";
}

std::int64_t number_in(const store::Safetensors& file, const char* key) {
  const std::string text = text_in(file, key);
  const char* end = std::to_address(text.end());
  std::int64_t number = -1;
  core::require(std::from_chars(text.data(), end, number).ptr == end && number >= 0,
                "its {} is {:?}, but must be a whole number", key, text);
  return number;
}

foveal_dtype format_in(const store::Safetensors& file, const char* key) {
  const core::CacheFormat* format = core::find_format(text_in(file, key));
  core::require(format != nullptr, "its {} is {:?}, which this release of Foveal does not have",
                key, text_in(file, key));
  return format->dtype;
}

// Their dtype and shape are checked later, with all the others.
template <class Number>
std::vector<Number> numbers_in(store::Safetensors& file, const char* name,
                               std::optional<std::size_t> count = {}) {
  std::vector<Number> numbers(file.tensor(name).size_bytes / sizeof(Number));
  core::require(numbers.size() == count.value_or(numbers.size()),
                "its tensor {:?} has {} numbers, but must have {}", name, numbers.size(),
                count.value_or(0));
  std::ranges::copy(file.read(name, 0, numbers.size() * sizeof(Number)),
                    std::as_writable_bytes(std::span(numbers)).begin());
  return numbers;
}

foveal_kv_cache_options options_in(const store::Safetensors& file) {
  core::require(text_in(file, "format") == file_kind,
                "it is a safetensors file, but not of a Foveal KVCache");
  const std::int64_t version = number_in(file, "version");
  core::require(version == file_version,
                "it has version {}, and this release of Foveal reads version {}{}", version,
                file_version, version > file_version ? "; a newer release wrote it" : "");
  foveal_kv_cache_options options{
      .struct_size = sizeof options,
      .batch = static_cast<std::int64_t>(file.tensor("lengths").size_bytes / sizeof(std::int32_t)),
      .dtype = format_in(file, "key_format"),
      .value_dtype = format_in(file, "value_format")};
  for (const auto& [key, member] : listed_sizes) options.*member = number_in(file, key);
  return options;
}

}  // namespace

template <class Number>
void KVFile::list_numbers(const char* name, const std::vector<Number>& numbers,
                          std::vector<std::int64_t> shape) {
  const std::span bytes = std::as_bytes(std::span(numbers));
  tensors_.push_back(
      {name, std::is_integral_v<Number> ? "I32" : "F32", std::move(shape), bytes.size()});
  numbers_.insert(numbers_.end(), bytes.begin(), bytes.end());
}

KVFile::KVFile(KVCache& cache) : cache_(cache) {
  const foveal_kv_cache_options& options = cache.options();
  const auto& [lengths, oldest, last_counts, last_tokens, basis] = cache.sequences_;
  list_numbers("lengths", lengths, {options.batch});
  list_numbers("first_positions", oldest, {options.batch});
  list_numbers("last_counts", last_counts, {std::ssize(last_counts)});
  if (basis) {
    std::vector<std::int32_t> counts(lengths.size());
    std::vector<float> samples;
    for (std::size_t sequence = 0; sequence < lengths.size(); ++sequence) {
      if (!basis.is_sampling(sequence, lengths[sequence])) continue;
      counts[sequence] = lengths[sequence];
      samples.insert(samples.end(), basis.samples[sequence].begin(), basis.samples[sequence].end());
    }
    list_numbers("key_centers", basis.centers, {options.batch, options.kv_heads, options.head_dim});
    list_numbers("sample_counts", counts, {options.batch});
    list_numbers("key_samples", samples,
                 {std::ssize(samples) / basis.key_floats(), options.kv_heads, options.head_dim});
  }
  std::int64_t keys = 0;
  for (std::size_t sequence = 0; sequence < lengths.size(); ++sequence)
    keys += cache.sequences_.held(sequence).size();
  for (std::size_t part = 0; part < part_names.size(); ++part) {
    const core::Tensor rows = cache.stores_.at(part).tensor();
    if (!rows) continue;
    tensors_.push_back({part_names.at(part),
                        listed_dtype(rows.dtype),
                        {options.kv_heads, keys, rows.shape.back()},
                        static_cast<std::uint64_t>(options.kv_heads * keys *
                                                   rows.stride_bytes(core::token_axis))});
  }
}

std::string KVFile::header() const {
  const foveal_kv_cache_options& options = cache_.options();
  store::Metadata metadata{
      {"format", file_kind},
      {"version", std::to_string(file_version)},
      {"key_format", core::cache_format(options.dtype).name},
      {"value_format", core::cache_format(options.value_dtype).name},
      {"rotated_channels", std::to_string(cache_.sequences_.basis.rotated_channels)},
      {"last_tokens", std::to_string(cache_.sequences_.last_tokens)}};
  for (const auto& [key, member] : listed_sizes) metadata[key] = std::to_string(options.*member);
  return store::safetensors_header(tensors_, metadata);
}

std::uint64_t KVFile::size_bytes() const {
  std::uint64_t size = header().size();
  for (const store::ListedTensor& tensor : tensors_) size += tensor.size_bytes;
  return size;
}

// In the order of the file: by head, sequence and position.
void KVFile::for_each_run(const core::Tensor& part, const VisitRun& visit) const {
  constexpr std::int64_t most_rows = 1 << 15;
  const auto [sequences, heads, capacity, elements] = part.shape;
  const std::int64_t row_bytes = part.stride_bytes(core::token_axis);
  for (std::int64_t run = 0; run < heads * sequences; ++run) {
    const std::int64_t sequence = run % sequences;
    const std::int64_t start = sequence * part.stride_bytes(core::sequence_axis) +
                               run / sequences * part.stride_bytes(core::head_axis);
    for (core::KeyRange keys = cache_.sequences_.held(static_cast<std::size_t>(sequence));
         keys.size() > 0;) {
      cache_.device_->interrupt().throw_if_requested();
      const std::int64_t slot = keys.begin % capacity;
      const std::int64_t rows = std::min({keys.size(), capacity - slot, most_rows});
      visit(*part.buffer, static_cast<std::uint64_t>(start + slot * row_bytes),
            static_cast<std::uint64_t>(rows * row_bytes));
      keys.begin += rows;
    }
  }
}

void KVFile::write(const Sink& sink) {
  cache_.bring_up_to_date();
  const std::string start = header();
  sink(std::as_bytes(std::span(start)));
  sink(numbers_);
  std::vector<std::byte> bytes;
  for (const Store& store : cache_.stores_) {
    for_each_run(store.tensor(),
                 [&](core::Buffer& buffer, std::uint64_t offset_bytes, std::uint64_t size_bytes) {
                   bytes.resize(size_bytes);
                   buffer.read(offset_bytes, bytes);
                   sink(bytes);
                 });
  }
}

void KVFile::read_sequences(store::Safetensors& file, KVCache& cache) {
  auto& [lengths, oldest, last_counts, last_tokens, basis] = cache.sequences_;
  lengths = numbers_in<std::int32_t>(file, "lengths");
  oldest = numbers_in<std::int32_t>(file, "first_positions", lengths.size());
  if (file.tensor("last_counts").size_bytes != 0)
    last_counts = numbers_in<std::int32_t>(file, "last_counts", lengths.size());
  last_tokens = number_in(file, "last_tokens");
  const std::int64_t capacity = cache.options().capacity;
  for (std::size_t sequence = 0; sequence < lengths.size(); ++sequence) {
    const std::int64_t length = lengths[sequence];
    core::check_range("a length", length, 0, cache.is_ring() ? core::max_length : capacity);
    core::check_range("a first position", oldest[sequence],
                      std::max<std::int64_t>(length - capacity, 0), cache.is_ring() ? length : 0);
    if (!last_counts.empty()) core::check_range("a last count", last_counts[sequence], 0, length);
  }
}

void KVFile::read_basis(store::Safetensors& file, KVCache& cache) {
  KeyBasis& basis = cache.sequences_.basis;
  const std::int64_t rotated = basis.rotated_channels = number_in(file, "rotated_channels");
  core::require(
      rotated == 0 || (rotated >= 8 && std::has_single_bit(static_cast<std::uint64_t>(rotated)) &&
                       cache.options().head_dim % rotated == 0),
      "its rotated_channels is {}, which does not suit a head size of {}", rotated,
      cache.options().head_dim);
  basis.centers = numbers_in<float>(file, "key_centers", basis.centers.size());
  const auto counts = numbers_in<std::int32_t>(file, "sample_counts", basis.samples.size());
  for (const std::int32_t count : counts)
    core::check_range("a sample count", count, 0, core::center_samples);
  const auto samples = numbers_in<float>(
      file, "key_samples",
      std::reduce(counts.begin(), counts.end(), std::int64_t{0}) * basis.key_floats());
  auto next = samples.begin();
  for (std::size_t sequence = 0; sequence < counts.size();
       next += counts[sequence++] * basis.key_floats())
    basis.samples[sequence].assign(next, next + counts[sequence] * basis.key_floats());
}

KVCache KVFile::read(std::shared_ptr<core::Device> device, store::InputFile input) {
  store::Safetensors file(std::move(input));
  KVCache cache(std::move(device), options_in(file));
  read_sequences(file, cache);
  if (cache.sequences_.basis) read_basis(file, cache);
  const KVFile expected(cache);
  for (const store::ListedTensor& tensor : expected.tensors_) {
    const store::ListedTensor& found = file.tensor(tensor.name);
    core::require(found == tensor,
                  "its tensor {:?} is {} [{}] in {} bytes, but must be {} [{}] in {}", tensor.name,
                  found.dtype, core::join(found.shape, ", "), found.size_bytes, tensor.dtype,
                  core::join(tensor.shape, ", "), tensor.size_bytes);
  }
  for (std::size_t part = 0; part < part_names.size(); ++part) {
    std::uint64_t done_bytes = 0;
    expected.for_each_run(
        cache.stores_.at(part).tensor(),
        [&](core::Buffer& buffer, std::uint64_t offset_bytes, std::uint64_t size_bytes) {
          buffer.write(offset_bytes, file.read(part_names.at(part), done_bytes, size_bytes));
          done_bytes += size_bytes;
        });
  }
  return cache;
}

}  // namespace foveal::runtime
