// Checks the integer dot products, and the product of bytes that is made of them. It is small, so
// that `run` can build it for every instruction set that has a form of its own.

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <vector>

#include <tenon/core/begin_header.hpp>

#include <tenon/cpu/narrow/of_bytes.hpp>

#include <tenon/core/end_header.hpp>

#include "expect.hpp"

namespace {

using namespace tenon::detail;
using portability::expect;
using Arch = xsimd::default_arch;
using Ints = cpu::Ints<Arch>;

/// The processor's dot products, and the generic one, at the ends of their range.
void check_dots() {
  const Ints a = cpu::paired(Ints(-32767), Ints(255));
  const Ints b = cpu::paired(Ints(32767), Ints(-3));
  const Ints expected(7 - 32767 * 32767 - 765);
  expect("pairs", xsimd::all(cpu::plus_dot(Ints(7), a, b) == expected));
  expect("generic pairs", xsimd::all(cpu::plus_generic_dot(Ints(7), a, b) == expected));
  const Ints quads = cpu::QuadDot<Arch>::plus(Ints(7), Ints(0x0102ffff), Ints(0x03ffc0c0));
  const int all_ones = cpu::QuadDot<Arch>::is_left_signed ? -1 : 255;
  expect("quads", xsimd::all(quads == Ints(7 - 2 * all_ones * 64 - 2 + 3)));
}

/// `count` numbers from `-reach` to `reach - 1`, which are stored with 128 added if unsigned.
struct Factor {
  Factor(Index count, Index zero_count, int reach, bool is_int8) : is_signed(is_int8) {
    static std::uint32_t state = 1;
    const auto next = [&] {
      state = state * 1664525 + 1013904223;
      return int(state >> 16) % (2 * reach) - reach + (is_signed ? 0 : 128);
    };
    for (Index i = 0; i < count; ++i) bytes.push_back(std::uint8_t(values.emplace_back(next())));
    for (Index i = 0; i < zero_count; ++i) zeros.push_back(next());
  }

  cpu::ByteFactor view() const { return {bytes.data(), zeros.data(), is_signed}; }
  int centred(Index i, Index zero) const {
    return values[std::size_t(i)] - zeros[std::size_t(zero)];
  }

  std::vector<int> values;
  std::vector<std::uint8_t> bytes;
  std::vector<std::int32_t> zeros;
  bool is_signed;
};

void check_product(cpu::GemmSizes sizes, const Factor& a, const Factor& b) {
  const auto [rows, columns, depth] = sizes;
  std::vector<std::int32_t> exact;
  for (Index at = 0; at < rows * columns; ++at) {
    const Index row = at / columns;
    const Index column = at % columns;
    std::int32_t& sum = exact.emplace_back(0);
    for (Index k = 0; k < depth; ++k)
      sum += a.centred(row * depth + k, row) * b.centred(k * columns + column, column);
  }
  alignas(memory_alignment) static std::byte scratch[cpu::ByteProduct<Arch, 2>::scratch_bytes];
  std::vector<std::int32_t> sums(exact.size(), -1);
  cpu::multiply_bytes<Arch>(sizes, a.view(), b.view(), sums.data(), {0, columns}, scratch);
  expect("a product of bytes", sums == exact);
}

}  // namespace

int main() {
  check_dots();
  // Few rows and many, and a depth and rows that take several blocks.
  for (const cpu::GemmSizes sizes :
       {cpu::GemmSizes{1, 1, 1}, {3, 70, 83}, {31, 37, 2101}, {401, 5, 9}}) {
    // Long chains of sums in 16 bits, short ones, and weights that are too large for any.
    for (const int reach : {8, 64, 128}) {
      for (const int signs : {0, 1, 2, 3}) {
        check_product(sizes, Factor(sizes.rows * sizes.depth, sizes.rows, 128, signs < 2),
                      Factor(sizes.depth * sizes.columns, sizes.columns, reach, signs % 2 == 0));
      }
    }
  }
  std::printf("%s: %d of %d checks failed\n", Arch::name(), portability::failures,
              portability::checks);
  return portability::failures == 0 ? 0 : 1;
}
