// Included before every file. The sources take the iterators of std::array and std::string_view for
// pointers, as they are in libstdc++ and in Apple's libc++. Neither reaches libc++'s compiled part.
#pragma once

#include <version>

#undef _LIBCPP_ABI_USE_WRAP_ITER_IN_STD_ARRAY
#undef _LIBCPP_ABI_USE_WRAP_ITER_IN_STD_STRING_VIEW
