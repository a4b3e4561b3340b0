// error: multi_head_attention: the heads must divide the features
// error: 4 heads and 6 features
#include <tenon/tenon.hpp>

using namespace tenon;

constexpr auto x = input<"x", float, 2, upto<8>, 6>;
constexpr auto y = x + nn::multi_head_attention<"attention", 4>(x);  // here
