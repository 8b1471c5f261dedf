// The vocabulary of the loops: vectors, and arrays of them that stay in registers.

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::CappedTag<float, widest_vector>;
using Vector = hn::Vec<Floats>;
constexpr Floats floats;
constexpr hn::RebindToSigned<Floats> integers;
constexpr hn::RebindToUnsigned<Floats> words;
constexpr std::size_t lanes = hn::MaxLanes(floats);

// The width of a block of sums. x86 has 32 vector registers only with AVX-512.
constexpr std::size_t block_vectors = HWY_ARCH_X86 && HWY_TARGET > HWY_AVX3 ? 2 : 4;

constexpr float infinity = std::numeric_limits<float>::infinity();

// Arrays stay in registers only if every index is a constant. With a sanitizer's checks in each
// copy, the unrolled loops would take minutes to compile.
#define UNROLLED(index, count)                      \
  HWY_UNROLL((HWY_IS_ASAN || HWY_IS_TSAN ? 1 : 16)) \
  for (std::size_t index = 0; (index) < (count); ++(index))

// Unlike std::array's, its members are compiled for the instruction set, as Clang demands.
template <class Element, std::size_t Count>
struct Registers {
  Element elements[Count];  // NOLINT(*-avoid-c-arrays)

  HWY_INLINE Element& operator[](std::size_t index) { return elements[index]; }
  HWY_INLINE const Element& operator[](std::size_t index) const { return elements[index]; }
};

HWY_INLINE Vector all(float value) { return hn::Set(floats, value); }
HWY_INLINE Vector load(const float* address) { return hn::LoadU(floats, address); }
HWY_INLINE void store(Vector values, float* address) { hn::StoreU(values, floats, address); }

// `values`, with NaN where `inputs` is not finite. exp, tanh and max would make an infinity finite.
HWY_INLINE Vector nan_unless_finite(Vector inputs, Vector values) {
  return hn::MulAdd(inputs, hn::Zero(floats), values);
}

// Covers `count` things with groups of these sizes, the largest first. `visit` gets the size as a
// template argument, and the group's start.
template <std::size_t Size, std::size_t... Smaller, class Visit>
HWY_INLINE void in_groups(std::size_t count, const Visit& visit, std::size_t first = 0) {
  for (; first + Size <= count; first += Size) visit.template operator()<Size>(first);
  if constexpr (sizeof...(Smaller) > 0) in_groups<Smaller...>(count, visit, first);
}

HWY_INLINE void transpose_square(Registers<Vector, lanes>& rows) {
  UNROLLED(round, hwy::CeilLog2(lanes)) {
    const Registers<Vector, lanes> before = rows;
    UNROLLED(pair, lanes / 2) {
      rows[pair] = hn::ConcatEven(floats, before[2 * pair + 1], before[2 * pair]);
      rows[pair + lanes / 2] = hn::ConcatOdd(floats, before[2 * pair + 1], before[2 * pair]);
    }
  }
}

// The sum of each vector's lanes. A tree over all of them takes three instructions a vector.
template <std::size_t Count>
HWY_INLINE std::array<float, padded(Count)> sums_of_lanes(Registers<Vector, Count> vectors) {
  std::size_t left = Count;
  UNROLLED(round, hwy::CeilLog2(lanes)) {
    UNROLLED(pair, (Count + 1) / 2) {
      if (2 * pair >= left) continue;
      const Vector low = vectors[2 * pair];
      const Vector high = vectors[std::min(2 * pair + 1, left - 1)];
      vectors[pair] = hn::Add(hn::ConcatEven(floats, high, low), hn::ConcatOdd(floats, high, low));
    }
    left = (left + 1) / 2;
  }
  std::array<float, padded(Count)> sums;
  UNROLLED(index, core::divide_up(Count, lanes)) store(vectors[index], &sums[index * lanes]);
  return sums;
}
