#pragma once

#include <tenon/cpu/device.hpp>
#include <tenon/cpu/interpreter/kernel.hpp>

// The run-time kernels that the library tenon::compiled has.
namespace TENON_NAMESPACE::detail::cpu {

extern template class Kernels<RunTimeProgram, NativeArch>;
extern template class HostCalls<RunTimeProgram, NativeArch>;
extern template KernelResources resources_for<RunTimeProgram, NativeArch>(const Schedule&,
                                                                          const TeamOptions&,
                                                                          pmr::memory_resource&);

}  // namespace TENON_NAMESPACE::detail::cpu
