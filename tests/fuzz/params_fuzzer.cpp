#include <fuzz/params.hpp>

#include <cstddef>

extern "C" int LLVMFuzzerTestOneInput(const unsigned char* data, std::size_t size) {
  tenon::testing::feed_params({data, size});
  return 0;
}
