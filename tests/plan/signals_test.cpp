#include <cmath>
#include <cstddef>
#include <span>
#include <vector>

#include <plan/allocations.hpp>
#include <tenon/tenon.hpp>

#include "support/checks.hpp"

using namespace tenon;

TEST_CASE("Fourier transforms undo each other, and allocate nothing as the length changes") {
  static constexpr Extent samples = upto<300, "samples">;
  static constexpr auto x = input<"x", float, samples>;
  static constexpr auto window = hann_window<float, 32>;
  static constexpr Stft frames{.n_fft = 32, .length = samples};
  static constexpr auto whole = irfft<{.n = samples}>(ifft(fft(rfft(x))));
  static constexpr auto framed = istft<frames>(stft<frames>(x, window), window);
  Workspace ws;
  auto plan = compile<whole, framed>(ws);
  for (const std::size_t n : {256U, 293U, 90U, 90U, 300U}) {
    CAPTURE(n);
    std::vector<float> signal(n), first(n), second(n);
    for (std::size_t i = 0; i < n; ++i) signal[i] = std::sin(float(i * i % 1009));
    CHECK(checks::allocations_in([&] { plan(x = signal, into<0>(first), into<1>(second)); }) == 0);
    checks::check_close(first, {signal.begin(), signal.end()}, 1e-5);
    checks::check_close(second, {signal.begin(), signal.end()}, 1e-5);
  }
}
