// Checks the code that differs between compilers, libraries and processors. `run` builds it for
// each. It is one unit, so that the headers are parsed and the kernels compiled only once.
// It writes its files into the current folder.

#include <cstdio>

#include "errors.hpp"
#include "expect.hpp"
#include "typed_plans.hpp"
#include "vector_math.hpp"

#if TENON_EXCEPTIONS
#include "files.hpp"
#include "graphs.hpp"
#include "narrow.hpp"
#endif
#ifdef TENON_WITH_ONNX
#include "onnx.hpp"
#endif

int main() {
  using namespace portability;
  check_vector_math<float>();
  check_vector_math<double>();
  check_typed_rows();
  check_typed_strides();
  check_typed_products();
  check_typed_convolution();
  check_training();
  check_draws();
  check_flushed_denormals();
#if TENON_EXCEPTIONS
  check_graph_rows();
  check_graph_products();
  check_threaded_product();
  check_large_sizes();
  check_graph_convolutions();
  check_graph_pools();
  check_narrow_products();
  check_graph_file();
  check_stored_specials();
  check_reading_reals();
  check_writing_reals();
  check_files();
#endif
#ifdef TENON_WITH_ONNX
  for (const fs::path& folder : scratch_folders()) check_onnx_import(folder);
#endif
  check_errors();
  std::printf("%s, xsimd %d.%d: %d of %d checks failed\n", xsimd::default_arch::name(),
              XSIMD_VERSION_MAJOR, XSIMD_VERSION_MINOR, failures, checks);
  return failures == 0 ? 0 : 1;
}
