// Passes by compiling. The macros come first, as they do in a program of each framework.

#ifdef TENON_AFTER_QT
#include <QtCore/QObject>
#else
#define emit
#define signals public
#define slots
#endif

#ifdef _WIN32
#include <windows.h>
#else
#define near
#define far
#endif

// Microsoft's <windows.h> has these too, which MinGW's leaves out of C++.
#ifndef min
#define min(a, b) (((a) < (b)) ? (a) : (b))
#define max(a, b) (((a) > (b)) ? (a) : (b))
#endif
#ifndef small
#define small char
#endif

// Unreal, and Apple's <AssertMacros.h>
#define check(condition)       \
  {                            \
    if (!(condition)) throw 1; \
  }
#define verify(condition) check(condition)
#define require(condition, label) \
  {                               \
    if (!(condition)) goto label; \
  }
#define PI (3.1415926535897932f)

// X11
#define Bool int
#define Status int

#ifndef TENON_MACROS_ALONE  // by which tests/portability/run lists them as they were before

#include <tenon/bulk.hpp>
#include <tenon/datasets.hpp>
#include <tenon/dispatch.hpp>
#include <tenon/graph.hpp>
#include <tenon/io.hpp>
#include <tenon/models.hpp>
#include <tenon/mxnet.hpp>
#include <tenon/quantize.hpp>
#include <tenon/static.hpp>
#include <tenon/transformers.hpp>
#include <tenon/workload.hpp>

// These need toolkits, which only tests/portability/run looks for.
#ifdef TENON_WITH_TOOLKITS
#if __has_include(<cuda.h>)
#include <tenon/cuda.hpp>
#endif
#if __has_include(<mpi.h>)
#include <tenon/mpi.hpp>
#endif
#if __has_include(<protozero/pbf_reader.hpp>)
#include <tenon/onnx.hpp>
#endif
#if __has_include(<CL/cl.h>)
#include <tenon/opencl.hpp>
#endif
#endif

#if !defined(min) || !defined(max) || !defined(near) || !defined(far) || !defined(emit) || \
    !defined(signals) || !defined(slots) || !defined(check) || !defined(verify) ||         \
    !defined(require)
#error "Tenon's headers must restore the macros that they hide"
#endif

static_assert(sizeof(small) == 1 && Bool{2} > Status{1} && PI > 3 && max(1, 2) == 2);
static_assert(tenon::max<1>(tenon::input<"x", float, 2, 3>).volume() == 2);
// NOLINTNEXTLINE(readability-redundant-parentheses): they keep the macro out
static_assert((tenon::min)(tenon::input<"x", float, 2, 3>).rank() == 0);

#endif
