#pragma once

#include <cmath>
#include <new>

#include <tenon/cpu/fourier/transform.hpp>
#include <tenon/cpu/routines/call.hpp>
#include <tenon/ops/stft.hpp>

namespace TENON_NAMESPACE::detail::cpu {

/// Its table is a Transform and that one's own tables. It is made anew when a run-time length
/// differs from that of the call before.
template <class Arch>
struct RoutineCode<ops::Fourier, Arch> {
  static Index scratch_bytes(const auto& call) {
    return largest_lengths(call).work_size() * bytes_of(call.type(0).element);
  }

  static Index table_bytes(const auto& call) {
    return head_bytes + largest_lengths(call).table_size() * bytes_of(call.type(0).element);
  }

  static void fill_table(const auto& call) {
    call.template visit_floating<0>(
        [&]<class T>(T /*zero*/) { prepare<T>(call, points(call).largest()); });
  }

  static void run(const auto& call) {
    const auto kind = kind_of(call);
    const auto axis = int(call.template setting<1>());
    const Index divisions = call.template setting<2>();
    const Dims signal = call.lengths(signal_operand(call));
    const Index n = signal[axis];
    Index blocks = 1;
    Index stride = 1;
    for (int i = 0; i < signal.rank - (is_real(kind) ? 0 : 1); ++i) {
      if (i != axis) (i < axis ? blocks : stride) *= signal[i];
    }
    const Index width_in = kind == FourierKind::from_real ? 1 : 2;
    const Index width_out = kind == FourierKind::to_real ? 1 : 2;
    const Index length_in = kind == FourierKind::to_real ? n / 2 + 1 : n;
    const Index length_out = kind == FourierKind::from_real ? n / 2 + 1 : n;

    call.template visit_floating<0>([&]<class T>(T /*zero*/) {
      const auto* transform = std::launder(static_cast<Transform<T>*>(call.table()));
      if (transform->length() != n) transform = prepare<T>(call, n);
      const T scale =
          divisions == 0 ? 1 : T(1 / (divisions == 1 ? std::sqrt(double(n)) : double(n)));
      for (Index block = 0; block < blocks; ++block) {
        for (Index i = 0; i < stride; ++i) {
          transform->run(call.template data<T>(0) + (block * length_in * stride + i) * width_in,
                         call.template data<T>(1) + (block * length_out * stride + i) * width_out,
                         stride, scale, static_cast<T*>(call.scratch()));
        }
      }
    });
  }

 private:
  template <class T>
  using Transform = fourier::Transform<T, Arch>;
  static constexpr Index head_bytes = 512;

  static FourierKind kind_of(const auto& call) {
    return FourierKind(Index(call.template setting<0>()));
  }

  /// The operand or result that has all n points.
  static int signal_operand(const auto& call) {
    return kind_of(call) == FourierKind::to_real ? 1 : 0;
  }

  static Extent points(const auto& call) {
    return call.type(signal_operand(call)).shape[int(call.template setting<1>())];
  }

  static FourierLengths largest_lengths(const auto& call) {
    const Extent n = points(call);
    return n.is_static() ? FourierLengths::of(kind_of(call), n.fixed)
                         : FourierLengths::up_to(n.largest());
  }

  template <class T>
  static Transform<T>* prepare(const auto& call, Index n) {
    static_assert(sizeof(Transform<T>) <= head_bytes && head_bytes % memory_alignment == 0);
    T* const tables = static_cast<T*>(call.table()) + head_bytes / Index{sizeof(T)};
    return new (call.table())
        Transform<T>(kind_of(call), n, tables, static_cast<T*>(call.scratch()));
  }
};

template <class Arch>
struct RoutineCode<ops::CheckEnvelope, Arch> {
  static void run(const auto& call) {
    call.template visit_floating<0>([&]<class T>(T /*zero*/) {
      const T* const from = call.template data<T>(0);
      T* const to = call.template data<T>(1);
      const Index length = call.template length<0, 0>();
      for (Index i = 0; i < length; ++i) {
        if (from[i] < T(1e-11)) {  // PyTorch's limit
          fail<DataError>(concatenate("istft: every window is zero at sample ", i,
                                      ", so that cannot be recovered"));
        }
        to[i] = from[i];
      }
    });
  }
};

}  // namespace TENON_NAMESPACE::detail::cpu
