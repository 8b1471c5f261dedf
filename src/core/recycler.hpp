// Keeps memory that is slow to allocate for the next call that needs as much.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <iterator>
#include <list>
#include <mutex>
#include <utility>

#include "core/arithmetic.hpp"

namespace foveal::core {

// Of what one recycler keeps while no call uses it. docs/reference/limits.md states them.
inline constexpr std::uint64_t most_recycled_bytes = std::uint64_t{128} << 20U;
inline constexpr std::size_t most_recycled_items = 64;

// Threads can share one. It has to outlast its leases.
template <class Item>
class Recycler {
  struct Sequence {
    template <class Make>
    Sequence(std::uint64_t size, const Make& make) : size_bytes(size), item(make(size)) {}

    std::uint64_t size_bytes;
    Item item;
  };
  // Splicing allocates nothing, so giving an item back cannot fail.
  using Sequences = std::list<Sequence>;

 public:
  class Lease {
   public:
    Lease(Lease&& other) noexcept : owner_(other.owner_) { held_.swap(other.held_); }
    Lease& operator=(Lease&&) = delete;
    ~Lease() { owner_->keep(held_); }

    Item& operator*() { return held_.front().item; }
    Item* operator->() { return &**this; }

   private:
    friend Recycler;
    explicit Lease(Recycler& owner) : owner_(&owner) {}

    Recycler* owner_;
    Sequences held_;
  };

  // An item of at least that size. If none is idle, `make` is given the size of a new one.
  template <class Make>
  Lease lease(std::uint64_t least_bytes, const Make& make) {
    const std::uint64_t size_bytes = rounded(least_bytes);
    Lease result(*this);
    {
      const std::scoped_lock lock(mutex_);
      const auto found = std::ranges::find(idle_, size_bytes, &Sequence::size_bytes);
      if (found != idle_.end()) {
        idle_bytes_ -= size_bytes;
        result.held_.splice(result.held_.end(), idle_, found);
      }
    }
    if (result.held_.empty()) result.held_.emplace_back(size_bytes, make);
    return result;
  }

 private:
  // Four sizes for each power of two, so that a growing cache seldom needs a new one.
  static std::uint64_t rounded(std::uint64_t bytes) {
    constexpr std::uint64_t least_step = 4096;
    if (bytes > most_recycled_bytes) return bytes;
    return round_up(std::max(bytes, least_step), std::max(std::bit_floor(bytes) / 4, least_step));
  }

  // Those that have idled longest make room, and are left in `sequences` to be freed.
  void keep(Sequences& sequences) {
    if (sequences.empty() || sequences.front().size_bytes > most_recycled_bytes) return;
    const std::scoped_lock lock(mutex_);
    idle_bytes_ += sequences.front().size_bytes;
    idle_.splice(idle_.begin(), sequences);
    while (idle_bytes_ > most_recycled_bytes || idle_.size() > most_recycled_items) {
      idle_bytes_ -= idle_.back().size_bytes;
      sequences.splice(sequences.end(), idle_, std::prev(idle_.end()));
    }
  }

  std::mutex mutex_;
  Sequences idle_;
  std::uint64_t idle_bytes_ = 0;
};

}  // namespace foveal::core
