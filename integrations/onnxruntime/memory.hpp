// The plugin's memory. ONNX Runtime wants pointers, and adds offsets to them, so each block gets a
// range of addresses with nothing behind them.
#pragma once

#include "block.hpp"

namespace foveal::ort {

const OrtMemoryInfo& memory_info();
bool is_plugin_memory(const OrtMemoryDevice* memory);

// Without a device, the allocator is the environment's.
OrtAllocator* new_allocator(SharedDevice device);
void delete_allocator(OrtAllocator* allocator) noexcept;

struct Place {
  std::shared_ptr<Block> block;
  std::size_t offset_bytes;
};

Place locate(const void* address, std::size_t size_bytes);

}  // namespace foveal::ort
