// The importer of MXNet's models.

#include <tenon/core/config.hpp>

#if TENON_EXCEPTIONS

#include <tenon/mxnet.hpp>

#include <tenon/import/mxnet/params_impl.hpp>
#include <tenon/import/mxnet/translate_impl.hpp>

#endif
