#include <fuzz/onnx.hpp>

#include <cstddef>

extern "C" int LLVMFuzzerTestOneInput(const unsigned char* data, std::size_t size) {
  if (!tenon::testing::feed_onnx({data, size})) {
    tenon::testing::feed_onnx({data, size}, {.sizes = {{"batch", tenon::upto<4>}}});
  }
  return 0;
}
