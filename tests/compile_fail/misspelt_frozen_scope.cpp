// error: frozen: the expression uses no parameter within 'encodr'
#include <tenon/tenon.hpp>

using namespace tenon;

constexpr auto code = nn::linear<"encoder", 2>(input<"x", float, 3>);
constexpr auto trained = parameters(frozen<"encodr">(code));  // here
