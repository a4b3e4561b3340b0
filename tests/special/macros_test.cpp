// Passes by compiling. The macros come first, as they do after <windows.h>.
#define min(a, b) (((a) < (b)) ? (a) : (b))
#define max(a, b) (((a) > (b)) ? (a) : (b))
#define small char
#define near
#define far

#include <tenon/datasets.hpp>
#include <tenon/graph.hpp>
#include <tenon/io.hpp>
#include <tenon/models.hpp>
#include <tenon/mxnet.hpp>
#include <tenon/workload.hpp>

#if !defined(min) || !defined(max) || !defined(small) || !defined(near) || !defined(far)
#error "Tenon's headers must restore the macros that they hide"
#endif

static_assert(tenon::max<1>(tenon::input<"x", float, 2, 3>).volume() == 2);
// NOLINTNEXTLINE(readability-redundant-parentheses): they keep the macro out
static_assert((tenon::min)(tenon::input<"x", float, 2, 3>).rank() == 0);
