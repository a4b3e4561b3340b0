// OpenCL lets many threads call it at once, but Oclgrind then aborts. Preloaded before it, this
// library has the threads take turns, so that the tests of bulk workloads and shared weights run.

#include <dlfcn.h>

#include <cstdint>
#include <mutex>

namespace {

std::recursive_mutex turn;  // Oclgrind calls its own functions

// On x86-64, this passes on any call with up to nine integers or pointers, as all of these are.
using Word = std::uintptr_t;
using Function = Word(Word, Word, Word, Word, Word, Word, Word, Word, Word);

}  // namespace

#define TAKE_TURNS(name)                                                                         \
  extern "C" Word name(Word a, Word b, Word c, Word d, Word e, Word f, Word g, Word h, Word i) { \
    static auto* const real = reinterpret_cast<Function*>(dlsym(RTLD_NEXT, #name));              \
    const std::scoped_lock lock(turn);                                                           \
    return real(a, b, c, d, e, f, g, h, i);                                                      \
  }

TAKE_TURNS(clBuildProgram)
TAKE_TURNS(clCreateBuffer)
TAKE_TURNS(clCreateCommandQueue)
TAKE_TURNS(clCreateKernel)
TAKE_TURNS(clCreateProgramWithBinary)
TAKE_TURNS(clCreateProgramWithSource)
TAKE_TURNS(clEnqueueCopyBuffer)
TAKE_TURNS(clEnqueueNDRangeKernel)
TAKE_TURNS(clEnqueueReadBuffer)
TAKE_TURNS(clEnqueueWriteBuffer)
TAKE_TURNS(clFinish)
TAKE_TURNS(clGetEventInfo)
TAKE_TURNS(clGetKernelWorkGroupInfo)
TAKE_TURNS(clGetProgramBuildInfo)
TAKE_TURNS(clGetProgramInfo)
TAKE_TURNS(clReleaseCommandQueue)
TAKE_TURNS(clReleaseEvent)
TAKE_TURNS(clReleaseKernel)
TAKE_TURNS(clReleaseMemObject)
TAKE_TURNS(clReleaseProgram)
TAKE_TURNS(clSetKernelArg)
