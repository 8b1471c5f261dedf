#include "memory.hpp"

#include <iterator>
#include <limits>
#include <map>
#include <utility>

namespace foveal::ort {
namespace {

// "FOV". PCI's vendor IDs have 16 bits, so no other provider takes this memory for its own.
constexpr std::uint32_t memory_vendor_id = 0x464F56;

class AddressSpace {
 public:
  // 0 if there is no room.
  std::uintptr_t add(std::shared_ptr<Block> block) {
    const std::scoped_lock lock(mutex_);
    const std::uintptr_t pages = block->size_bytes() / page_bytes + 1;
    if (pages > (end - next_) / page_bytes) return 0;
    blocks_.emplace(next_, std::move(block));
    return std::exchange(next_, next_ + pages * page_bytes);
  }

  void remove(std::uintptr_t start) {
    decltype(blocks_)::node_type removed;  // Outlives the lock, as closing a device takes a while.
    const std::scoped_lock lock(mutex_);
    removed = blocks_.extract(start);
  }

  Place find(std::uintptr_t address, std::size_t size_bytes) {
    const std::scoped_lock lock(mutex_);
    if (const auto after = blocks_.upper_bound(address); after != blocks_.begin()) {
      const auto& [start, block] = *std::prev(after);
      const std::size_t offset_bytes = address - start;
      if (offset_bytes <= block->size_bytes() && size_bytes <= block->size_bytes() - offset_bytes)
        return {block, offset_bytes};
    }
    refuse_argument("a tensor claims to be in Foveal's memory, but lies in no allocation of it");
  }

 private:
  static constexpr std::uintptr_t page_bytes = 4096;
  // Above all real addresses, and never used twice, so a stray or stale pointer is noticed.
  static constexpr std::uintptr_t begin = std::uintptr_t{1} << 62U;
  static constexpr std::uintptr_t end = std::numeric_limits<std::intptr_t>::max();

  std::mutex mutex_;
  std::uintptr_t next_ = begin;
  std::map<std::uintptr_t, std::shared_ptr<Block>> blocks_;
};

// Never destroyed, because a host's static objects may free their tensors after the plugin's.
AddressSpace& address_space() {
  static auto* const space = new AddressSpace;
  return *space;
}

struct Allocator : OrtAllocator {
  const OrtMemoryInfo* info;
  SharedDevice device;
};

void* ORT_API_CALL allocate(OrtAllocator* self, std::size_t size_bytes) noexcept {
  try {
    auto block = std::make_shared<Block>(static_cast<Allocator*>(self)->device, size_bytes);
    // NOLINTNEXTLINE(performance-no-int-to-ptr): it is never dereferenced.
    return reinterpret_cast<void*>(address_space().add(std::move(block)));
  } catch (const std::exception&) {
    return nullptr;
  }
}

void ORT_API_CALL deallocate(OrtAllocator* /*self*/, void* address) noexcept {
  address_space().remove(reinterpret_cast<std::uintptr_t>(address));
}

const OrtMemoryInfo* ORT_API_CALL info_of(const OrtAllocator* self) noexcept {
  return static_cast<const Allocator*>(self)->info;
}

}  // namespace

const OrtMemoryInfo& memory_info() {
  static const OrtMemoryInfo* const info =
      get<OrtMemoryInfo*>(api().CreateMemoryInfo_V2, "Foveal", OrtMemoryInfoDeviceType_GPU,
                          memory_vendor_id, 0, OrtDeviceMemoryType_DEFAULT, 0U, OrtDeviceAllocator);
  return *info;
}

bool is_plugin_memory(const OrtMemoryDevice* memory) {
  return ep_api().MemoryDevice_GetVendorId(memory) == memory_vendor_id;
}

OrtAllocator* new_allocator(SharedDevice device) {
  const OrtAllocator functions{.version = api_version,
                               .Alloc = allocate,
                               .Free = deallocate,
                               .Info = info_of,
                               .Reserve = allocate};
  return new Allocator{functions, &memory_info(), std::move(device)};
}

void delete_allocator(OrtAllocator* allocator) noexcept {
  delete static_cast<Allocator*>(allocator);
}

Place locate(const void* address, std::size_t size_bytes) {
  return address_space().find(reinterpret_cast<std::uintptr_t>(address), size_bytes);
}

}  // namespace foveal::ort
