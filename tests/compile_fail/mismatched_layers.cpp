// error: matmul: inner sizes must agree
// error: float[upto<128>, 256] and float[upto<128>, 64]
// brief
#include <tenon/tenon.hpp>

using namespace tenon;

constexpr auto image = input<"image", float, upto<128>, 784>;
constexpr auto hidden = nn::linear<"fc2", 256>(relu(nn::linear<"fc1", 256>(image / 255.0F)));
constexpr auto code = tanh(nn::linear<"code", 64>(image));
constexpr auto product = matmul(hidden, code);  // here
