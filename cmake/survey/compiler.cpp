// Compiles only with a compiler that can build Foveal.
#include <bit>
#include <span>

#if defined(__clang__)
static_assert(__clang_major__ >= 16);
#elif defined(__GNUC__)
static_assert(__GNUC__ >= 12);
#endif

int main() { return std::bit_cast<int>(0.0F); }
