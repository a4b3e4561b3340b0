#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include <tenon/cpu/narrow/by_codes.hpp>
#include <tenon/cpu/narrow/of_bytes.hpp>
#include <tenon/cpu/routines/call.hpp>
#include <tenon/ops/quantized.hpp>

// Intel's processors with AMX are reported to multiply floats faster than pairs of bfloat16.
#if defined(__AVX512BF16__) && !defined(__AMX_BF16__)
#define TENON_HAS_BFLOAT_DOT 1
#include <tenon/cpu/narrow/of_bfloats.hpp>
#endif

// The routines of narrow weights. None keeps a copy of them.
namespace TENON_NAMESPACE::detail::cpu {

/// Of a routine whose first operand is [..., depth], and whose operand `Result` is [..., columns].
template <int Result>
GemmSizes sizes_of_product(const auto& call) {
  return {call.template batch<0, 1>(), call.template length<Result, -1>(),
          call.template length<0, -1>()};
}

/// Calls `body(columns, scratch)` on each thread that the product is worth, with a multiple of 32
/// for the first column. A few rows take as long as eight, since they wait for the weights.
void share_columns(const auto& call, GemmSizes sizes, const auto& body) {
  constexpr Index unit = 96;
  if (sizes.rows == 0) return;
  const Index work = (std::max)(sizes.rows, Index{8}) * sizes.columns * sizes.depth;
  call.share(round_up(sizes.columns, unit) / unit, work, [&](int thread, Interval run) {
    body(Interval{run.begin * unit, (std::min)(run.end * unit, sizes.columns)},
         static_cast<float*>(call.scratch_of(thread)));
  });
}

inline Index largest_rows(const TensorInfo& x) {
  return x.shape.without(1 << (x.shape.rank - 1)).largest_volume();
}

/// Of the operands `Codes` and the one after it.
template <class Arch, int Codes>
CodeMatrix<Arch> code_matrix(const auto& call, Index bits) {
  return {call.template data<std::uint8_t>(Codes),
          call.template data<void>(Codes + 1),
          call.element(Codes + 1),
          int(bits),
          call.template length<Codes, -1>(),
          call.template length<Codes + 1, -1>()};
}

template <class Arch>
struct RoutineCode<ops::Unpack, Arch> {
  static void run(const auto& call) {
    const auto matrix = code_matrix<Arch, 0>(call, call.template setting<0>());
    const Index rows = call.template batch<2, 1>();
    const Index columns = call.template length<2, -1>();
    call.share(rows, rows * columns, [&](int /*thread*/, Interval run) {
      for (Index row = run.begin; row < run.end; ++row) {
        for (Index first = 0; first < columns; first += matrix.longest_part) {
          matrix.widen(row, Interval::from(first, matrix.longest_part, columns),
                       call.template data<float>(2) + row * columns + first);
        }
      }
    });
  }
};

template <class Arch>
struct RoutineCode<ops::HalfProduct, Arch> {
  static Index thread_bytes(const auto& call) {
#ifdef TENON_HAS_BFLOAT_DOT
    if (takes_pairs(call)) return BfloatProduct<Arch>::scratch_bytes;
#endif
    return BySlabs<Arch>::scratch_bytes(largest_rows(call.type(0)));
  }

  static void run(const auto& call) {
    call.template visit_element<1>([&]<class T>(T /*zero*/) {
      if constexpr (HalfFloat<T>) {
        const NarrowJob job{sizes_of_product<2>(call), call.template data<float>(0),
                            call.template data<float>(2)};
        const HalfMatrix<Arch, T> matrix{call.template data<T>(1), call.template length<1, -1>()};
        const bool is_transposed = call.template setting<0>() != 0;
        share_columns(call, job.sizes, [&](Interval part, float* scratch) {
#ifdef TENON_HAS_BFLOAT_DOT
          if (takes_pairs(call) && !takes_dots(job.sizes, is_transposed)) {
            return BfloatProduct<Arch>(job, call.template data<bfloat16>(1), is_transposed, scratch)
                .run(part);
          }
#endif
          multiply_by_widening<Arch>(job, matrix, is_transposed, part, scratch);
        });
      }
    });
  }

 private:
  static bool takes_pairs(const auto& call) {
    return Floats<Arch>::size == 16 && call.template setting<1>() != 0;
  }
};

template <class Arch>
struct RoutineCode<ops::AffineProduct, Arch> {
  static Index thread_bytes(const auto& call) {
    return BySlabs<Arch>::scratch_bytes(largest_rows(call.type(0)));
  }

  static void run(const auto& call) {
    const NarrowJob job{sizes_of_product<4>(call), call.template data<float>(0),
                        call.template data<float>(4)};
    const AffineMatrix<Arch> matrix{call.template data<std::uint8_t>(1),
                                    call.template data<float>(2),
                                    call.template data<float>(3),
                                    call.template length<1, -1>(),
                                    call.element(1) == ElementType::int8 ? 128 : 0,
                                    call.template length<3, -1>() == 1};
    share_columns(call, job.sizes, [&](Interval part, float* scratch) {
      multiply_by_widening<Arch>(job, matrix, call.template setting<0>() != 0, part, scratch);
    });
  }
};

template <class Arch>
struct RoutineCode<ops::QuantizedProduct, Arch> {
  static Index thread_bytes(const auto& call) {
    if (call.template setting<0>() == 0)
      return BySlabs<Arch>::scratch_bytes(largest_rows(call.type(0)));
    const Index depth = call.type(1).shape[1].fixed * 8 / call.template setting<1>();
    const Index groups = call.type(2).shape[1].fixed;
    return (std::max)({CodeDots<Arch, 4>::scratch_bytes(depth, groups),
                       CodeDots<Arch, 8>::scratch_bytes(depth, groups),
                       CodeTiles<Arch, 8>::scratch_bytes(depth, groups)});
  }

  static void run(const auto& call) {
    const NarrowJob job{sizes_of_product<3>(call), call.template data<float>(0),
                        call.template data<float>(3)};
    const auto matrix = code_matrix<Arch, 1>(call, call.template setting<1>());
    share_columns(call, job.sizes, [&](Interval part, float* scratch) {
      if (call.template setting<0>() == 0) {
        BySlabs<Arch>::run(job, matrix, false, part, scratch);
      } else if (call.template setting<1>() == 4) {
        in_integers<4>(job, matrix, part, scratch);
      } else {
        in_integers<8>(job, matrix, part, scratch);
      }
    });
  }

 private:
  template <int Bits>
  static void in_integers(const NarrowJob& job, const CodeMatrix<Arch>& matrix, Interval part,
                          float* scratch) {  // NOLINT(readability-non-const-parameter)
    if (job.sizes.rows <= CodeDots<Arch, Bits>::most_rows) {
      CodeDots<Arch, Bits>(job, matrix, scratch).run(part);
    } else {
      CodeTiles<Arch, Bits>(job, matrix, scratch).run(part);
    }
  }
};

template <class Arch>
struct RoutineCode<ops::IntegerProduct, Arch> {
  static Index thread_bytes(const auto& /*call*/) { return ByteProduct<Arch, 2>::scratch_bytes; }

  static void run(const auto& call) {
    const GemmSizes sizes = sizes_of_product<4>(call);
    const auto factor = [&](int i) {
      return ByteFactor{call.template data<std::uint8_t>(i),
                        call.template data<std::int32_t>(i + 2),
                        call.element(i) == ElementType::int8};
    };
    share_columns(call, sizes, [&](Interval part, void* scratch) {
      multiply_bytes<Arch>(sizes, factor(0), factor(1), call.template data<std::int32_t>(4), part,
                           scratch);
    });
  }
};

}  // namespace TENON_NAMESPACE::detail::cpu
