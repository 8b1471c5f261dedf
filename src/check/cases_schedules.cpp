#include "check/caches.hpp"
#include "check/cases.hpp"

namespace foveal::check {
namespace {

using core::channel_axis;

void uneven_rounds(Trial& trial, const Sizes& sizes, bool causal) {
  Attend attend = trial.random_attend(sizes);
  attend.causal = causal;
  attend.sinks = trial.tensor(f32, {sizes.q_heads}, trial.normal());
  Recording recording = trial.record(attend);
  trial.execute(recording, attend);
  trial.compare(attend);
  const std::vector<std::byte> bits = trial.arena().bits_of(attend.out);
  trial.execute(recording, attend);
  Trial::expect(bits == trial.arena().bits_of(attend.out), "the bits differ in a second run");
}

// Whatever a device's cores, some of these leave a partial round, along each axis of the grid.
void uneven_sequences(Trial& trial) {
  for (const std::int64_t batch : {5, 35})
    uneven_rounds(trial,
                  {.batch = batch,
                   .q_heads = 4,
                   .kv_heads = 4,
                   .q_length = 33,
                   .kv_length = 1800,
                   .head_dim = 8},
                  true);
}

void uneven_heads(Trial& trial) {
  for (const std::int64_t heads : {19, 137})
    uneven_rounds(
        trial,
        {.q_heads = heads, .kv_heads = heads, .q_length = 33, .kv_length = 1800, .head_dim = 8},
        false);
}

void uneven_rows(Trial& trial) {
  for (const std::int64_t queries : {750, 5700})
    uneven_rounds(trial, {.q_heads = 3, .q_length = queries, .kv_length = 1800, .head_dim = 8},
                  false);
}

// Latent attention, with V at either end of K, and then just as wide but apart.
void values_in_keys(Trial& trial, const CacheKind& kind) {
  const Sizes sizes{.batch = 2,
                    .q_heads = 40,
                    .q_length = 2,
                    .kv_length = 150,
                    .head_dim = 320,
                    .value_dim = 256};
  Attend attend = cached_attend(trial, sizes, kind);
  attend.kv_lengths = trial.integers({150, 77});
  attend.causal = true;
  const Tensor apart = attend.v;
  for (const Tensor& v :
       {narrow(attend.k, channel_axis, 0, 256), narrow(attend.k, channel_axis, 64, 320), apart}) {
    attend.v = v;
    trial.run(attend);
  }
}

}  // namespace

std::vector<Case> schedule_cases() {
  return {
      {"schedule/uneven-sequences", uneven_sequences},
      {"schedule/uneven-heads", uneven_heads},
      {"schedule/uneven-rows", uneven_rows},
      {"schedule/values-in-keys", [](Trial& trial) { values_in_keys(trial, {}); }},
      {"schedule/values-in-paged-keys",
       [](Trial& trial) { values_in_keys(trial, {.page_size = 16}); }},
  };
}

}  // namespace foveal::check
