// The convolution kernels, which take their sizes at run time.

#include <tenon/tenon.hpp>

namespace TENON_NAMESPACE::detail::cpu {

template void run_convolution<NativeArch, float>(const Launch&, BodyRunner, void*);
template void run_convolution<NativeArch, double>(const Launch&, BodyRunner, void*);
template void SmallConvolution<NativeArch>::run(const BoundLaunch&, const BoundLaunch*);

}  // namespace TENON_NAMESPACE::detail::cpu
