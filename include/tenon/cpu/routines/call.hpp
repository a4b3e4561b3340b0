#pragma once

#include <concepts>
#include <cstddef>
#include <type_traits>

#include <tenon/cpu/threads.hpp>
#include <tenon/ir/device.hpp>
#include <tenon/ir/schedule.hpp>

namespace TENON_NAMESPACE::detail::cpu {

/// The code of an op of the kind ops::Routine. Each such op specialises this, with:
///   run(call)              fills the result, which is the last operand and overlaps no other
///   scratch_bytes(call)    optional: what `run` may use of call.scratch(), at the largest sizes
///   thread_bytes(call)     in its place: what each thread may use of call.scratch_of(thread)
///   table_bytes(call)      optional, with fill_table(call): memory at call.table() that is filled
///                          when the plan is made, and keeps its contents between calls
/// `call` is a RoutineCall, taken as `const auto&`. Only `run` may ask it for data or lengths.
template <class Op, class Arch>
struct RoutineCode;

/// A length or a setting that the compiler knows. It converts to Index.
template <Index Value>
using Known = std::integral_constant<Index, Value>;

/// Where the operands and the memory of one use of a routine are. All are dense, and the scratch
/// and the table are aligned to `memory_alignment`.
struct RoutineFrame {
  const Schedule& schedule;
  const HostCall& call;
  const Team& team;
  void* scratch = nullptr;
  void* table = nullptr;
  Sizes n{};
  Index thread_bytes = 0;
  void* operands[most_host_operands]{};
};

/// One use of a routine: the host call `At` of a typed program, or any of a RunTimeProgram. What a
/// typed program knows comes as Known, so code that is generic in its lengths is compiled for them.
template <class Program, int At = none>
class RoutineCall {
 public:
  TENON_INLINE explicit RoutineCall(const RoutineFrame& frame) : frame_(frame) {}

  /// As it was written, with its bounds. This is too slow for `run`.
  TensorInfo type(int operand) const {
    return declared_type(sized(operand), frame_.schedule.size_rules.begin());
  }

  ElementType element(int operand) const { return sized(operand).element; }

  template <class T>
  TENON_INLINE T* data(int operand) const {
    return static_cast<T*>(frame_.operands[operand]);
  }
  TENON_INLINE void* scratch() const { return frame_.scratch; }
  void* scratch_of(int thread) const {
    return static_cast<std::byte*>(scratch()) + thread * frame_.thread_bytes;
  }
  TENON_INLINE void* table() const { return frame_.table; }

  const Schedule& schedule() const { return frame_.schedule; }
  int threads() const { return frame_.team.size; }

  /// Calls `body(thread, run)` for even runs of [0, count), on as many threads as `work`
  /// multiply-adds are worth.
  void share(Index count, Index work, const auto& body) const {
    const int parts = parts_for(threads(), count, work);
    if (parts == 1) return body(0, Interval{0, count});
    share_among(frame_.team, parts, count, body);
  }

  template <int I>
  TENON_INLINE auto setting() const {
    if constexpr (is_typed) {
      return Known<Program::staged.host_calls[At].settings[I]>{};
    } else {
      return frame_.call.settings[I];
    }
  }

  /// The lengths of all axes in this call.
  TENON_INLINE Dims lengths(int operand) const { return sized(operand).shape.at(frame_.n); }

  /// The length of an axis in this call. A negative axis counts from the end.
  template <int Operand, int Axis>
  TENON_INLINE auto length() const {
    if constexpr (is_known<Operand, Axis>()) {
      return Known<extent_of(known_type<Operand>().shape, Axis).fixed>{};
    } else {
      return extent_of(sized(Operand).shape, Axis).at(frame_.n);
    }
  }

  /// The product of the lengths of all but the last `Inner` axes.
  template <int Operand, int Inner>
  TENON_INLINE auto batch() const {
    if constexpr (Inner == max_rank || has_no_more_axes<Operand, Inner>()) {
      return Known<1>{};
    } else if constexpr (is_typed) {
      return length<Operand, -1 - Inner>() * batch<Operand, Inner + 1>();
    } else {
      const SizedShape& shape = sized(Operand).shape;
      Index count = 1;
      for (int axis = 0; axis < shape.rank - Inner; ++axis) count *= shape[axis].at(frame_.n);
      return count;
    }
  }

  /// Calls `visitor` with a zero of the operand's element type.
  template <int Operand>
  TENON_INLINE auto visit_element(const auto& visitor) const {
    if constexpr (is_typed) {
      return visitor(ElementOf<known_type<Operand>().element>{});
    } else {
      return detail::visit_element(sized(Operand).element, visitor);
    }
  }

  /// The same for an operand that is float or double.
  template <int Operand>
  TENON_INLINE auto visit_floating(const auto& visitor) const {
    if constexpr (is_typed) {
      return visit_element<Operand>(visitor);
    } else {
      return detail::visit_floating(sized(Operand).element, visitor);
    }
  }

 private:
  static constexpr bool is_typed = !std::same_as<Program, RunTimeProgram>;

  const SizedType& sized(int operand) const {
    return frame_.schedule.types[frame_.call.types[operand]];
  }

  static constexpr const Size& extent_of(const SizedShape& shape, int axis) {
    return shape[wrap_axis(axis, shape.rank)];
  }

  template <int Operand>
  static consteval SizedType known_type() {
    return Program::staged.types[Program::staged.host_calls[At].types[Operand]];
  }

  template <int Operand, int Axis>
  static consteval bool is_known() {
    if constexpr (is_typed) return extent_of(known_type<Operand>().shape, Axis).is_static();
    return false;
  }

  template <int Operand, int Inner>
  static consteval bool has_no_more_axes() {
    if constexpr (is_typed) return known_type<Operand>().shape.rank == Inner;
    return false;
  }

  const RoutineFrame& frame_;
};

}  // namespace TENON_NAMESPACE::detail::cpu
