// The kernels and routines of Graphs.

#include <tenon/core/config.hpp>

#if TENON_EXCEPTIONS

#include <tenon/graph.hpp>

namespace TENON_NAMESPACE::detail::cpu {

template class Kernels<RunTimeProgram, NativeArch>;
template class HostCalls<RunTimeProgram, NativeArch>;
template KernelResources resources_for<RunTimeProgram, NativeArch>(const Schedule&,
                                                                   const TeamOptions&,
                                                                   pmr::memory_resource&);

}  // namespace TENON_NAMESPACE::detail::cpu

#endif
