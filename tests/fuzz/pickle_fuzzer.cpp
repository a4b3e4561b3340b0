#include <fuzz/readers.hpp>

#include <cstddef>

extern "C" int LLVMFuzzerTestOneInput(const unsigned char* data, std::size_t size) {
  tenon::testing::feed_pickle({data, size});
  return 0;
}
