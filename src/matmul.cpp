// The matmul kernels, which take their sizes at run time.

#include <tenon/tenon.hpp>

namespace TENON_NAMESPACE::detail::cpu {

template void run_matmul<NativeArch, float>(const Launch&, BodyRunner, void*);
template void run_matmul<NativeArch, double>(const Launch&, BodyRunner, void*);

}  // namespace TENON_NAMESPACE::detail::cpu
