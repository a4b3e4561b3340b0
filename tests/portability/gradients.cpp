// With no precompiled header, clang can evaluate a gradient rule that is a template only if its
// definition comes before the op's first use. These ops' rules call on what follows them.

#include <tenon/tenon.hpp>

int main() {
  using namespace tenon;
  Workspace ws;
  constexpr auto x = input<"x", float, 1, 1, 4, 4>;
  compile<grad(sum(linalg::cholesky(nn::conv2d<"c", 1, 2>(x))), x)>(ws);
}
