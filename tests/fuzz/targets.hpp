// Each target turns any bytes into calls, and returns whether Foveal accepted them. It throws if
// Foveal breaks a promise; the sanitizers find the rest.
#pragma once

#include <cstdint>
#include <span>

namespace foveal::fuzz {

using Input = std::span<const std::uint8_t>;

bool fuzz_npy(Input input);
bool fuzz_safetensors(Input input);
// The rows that it accepts are planned with, and the file is written again.
bool fuzz_tuning(Input input);
// Any operation at any size, without memory: explained on the CPU, and planned for a profile.
bool fuzz_plan(Input input);
// Any small operation, run on the CPU.
bool fuzz_run(Input input);
bool fuzz_layout(Input input);
bool fuzz_kv_cache(Input input);

}  // namespace foveal::fuzz
