// error: conv2d: 'groups' must divide
// error: float[1, 3, 8, 8]
#include <tenon/tenon.hpp>

using namespace tenon;

constexpr auto x = input<"x", float, 1, 3, 8, 8>;
constexpr auto y = nn::conv2d<"c", 4, 3, nn::Conv{.groups = 2}>(x);  // here
constexpr auto z = nn::max_pool2d<2>(nn::batch_norm<"bn">(y));
