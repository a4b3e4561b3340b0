#pragma once

#include <tenon/cpu/device.hpp>

// The products that the library tenon::compiled has, for the instruction set that it was built for.
namespace TENON_NAMESPACE::detail::cpu {

extern template void run_matmul<NativeArch, float>(const Launch&, BodyRunner, void*);
extern template void run_matmul<NativeArch, double>(const Launch&, BodyRunner, void*);
extern template void run_convolution<NativeArch, float>(const Launch&, BodyRunner, void*);
extern template void run_convolution<NativeArch, double>(const Launch&, BodyRunner, void*);
extern template void SmallConvolution<NativeArch>::run(const BoundLaunch&, const BoundLaunch*);

}  // namespace TENON_NAMESPACE::detail::cpu
