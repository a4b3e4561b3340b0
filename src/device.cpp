// The source generator, and all else that the accelerators share.

#include <tenon/core/config.hpp>

#if TENON_EXCEPTIONS

#include <tenon/tenon.hpp>

#include <tenon/device/offloader_impl.hpp>

#endif
