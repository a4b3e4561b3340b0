// Passes by compiling. The macros come first, as they do after <windows.h>.
#define min(a, b) (((a) < (b)) ? (a) : (b))
#define max(a, b) (((a) > (b)) ? (a) : (b))
#define small char
#define near
#define far

#include <tenon/datasets.hpp>

#if !defined(min) || !defined(max) || !defined(small) || !defined(near) || !defined(far)
#error "<tenon/datasets.hpp> must restore the macros that it hides"
#endif
