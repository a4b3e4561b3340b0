#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <utility>

#include <tenon/core/handle.hpp>
#include <tenon/cpu/accumulator.hpp>
#include <tenon/cpu/convolution.hpp>
#include <tenon/cpu/loops.hpp>
#include <tenon/cpu/matmul.hpp>
#include <tenon/ops/catalogue.hpp>

// Kernels instantiated from a constant schedule: each line is inlined and each value a register.
namespace tenon::detail::cpu {

/// A kernel cut loose from its schedule, so that equal kernels of any programs are one type.
template <int Lines, int Operands>
struct Descriptor {
  Kernel kernel;
  Instruction lines[Lines + 1];
  Layout layouts[Operands + 1];

  constexpr Hash hash() const {
    Hash hash = mix(kernel.depth.hash(), kernel.has_product, kernel.convolution,
                    kernel.vectorises_reduced, kernel.element, kernel.steady, kernel.rank,
                    kernel.kept, kernel.stages, Lines, Operands);
    for (const Size& extent : kernel.extents) hash = mix(hash, extent.hash());
    for (const Instruction& line : lines) hash = mix(hash, line.hash());
    for (const Layout& layout : layouts) hash = mix(hash, layout.hash());
    return hash;
  }

  /// The first line that is not before `section`.
  constexpr int start_of(int section) const {
    int line = 0;
    while (line < Lines && lines[line].section < section) ++line;
    return line;
  }
};

template <auto Value>
struct Described {
  static constexpr auto value = Value;
};

template <class Program, int K>
consteval auto describe() {
  constexpr Kernel kernel = Program::staged.kernels[K];
  Descriptor<kernel.instruction_count, kernel.operand_count> descriptor{kernel, {}, {}};
  descriptor.kernel.first_instruction = descriptor.kernel.first_layout = 0;
  if (kernel.convolution != none) descriptor.kernel.convolution = 0;
  for (int i = 0; i < kernel.instruction_count; ++i) {
    descriptor.lines[i] = Program::staged.instructions[kernel.first_instruction + i];
  }
  for (int i = 0; i < kernel.operand_count; ++i) {
    descriptor.layouts[i] = Program::staged.layouts[kernel.first_layout + i];
  }
  // As template arguments, g++ 12 tells equal values apart by how they were made, and equal kernels
  // would be two types with one hash. The cast makes them all in one way.
  return std::bit_cast<decltype(descriptor)>(descriptor);
}

template <auto Value>
using KernelHandle = HandleOf<Value.hash(), Described<Value>>;

template <Size S>
TENON_INLINE Index size_at([[maybe_unused]] Index n) {
  if constexpr (S.degree == 0) {
    return S.terms[0];
  } else {
    return [n]<int... K>(std::integer_sequence<int, K...>) TENON_INLINE_LAMBDA {
      Index value = 0;
      ((value = value * n + std::integral_constant<Index, S.terms[S.degree - K]>::value), ...);
      return value;
    }(std::make_integer_sequence<int, S.degree + 1>{});
  }
}

template <int Line, class Value>
struct Register {
  Value value;
};

template <int Line, class Value>
TENON_INLINE Value& held(Register<Line, Value>& slot) {
  return slot.value;
}

template <Action A, ElementType Type, Hash Op, class Arch, bool Long>
struct ValueOf {
  using type = Pack<ElementOf<Type>, Arch>;
};

template <ElementType Type, Hash Op, class Arch, bool Long>
struct ValueOf<Action::accumulate, Type, Op, Arch, Long> {
  using type = Accumulator<ops::Reductions::Find<Op>, ElementOf<Type>, Arch, Long>;
};

template <class Short, class Arch>
class CompiledKernel {
  static constexpr const auto& d = Resolved<Short>::value;
  static constexpr Kernel kernel = d.kernel;
  static constexpr int axis = kernel.vector_axis();
  static constexpr Index width = lanes_of<Arch>;

 public:
  Index at[max_rank]{};

  static void launch(const Launch& launch) {
    if constexpr (kernel.convolution != none) {
      run_convolution<Arch, ElementOf<kernel.element>>(launch, run_box, nullptr);
    } else if constexpr (kernel.has_product && !is_small_matmul<Arch>(kernel, d.layouts)) {
      run_matmul<Arch, ElementOf<kernel.element>>(launch, run_box, nullptr);
    } else {
      if constexpr (kernel.has_product) {
        run_small_matmul<Arch, ElementOf<kernel.element>, Resolved<Short>>(launch);
      }
      CompiledKernel engine(launch);
      run_loops<kernel.vectorises_reduced>(engine, engine.whole_box(Axes{}));
    }
  }

  static constexpr Fixed<kernel.rank> rank() { return {}; }
  static constexpr Fixed<kernel.kept> kept() { return {}; }
  static constexpr Fixed<kernel.stages> stages() { return {}; }
  static constexpr Fixed<axis> vector_axis() { return {}; }

  TENON_INLINE void run_setup() { run<0>(Index{1}); }

  template <int Stage>
  TENON_INLINE void run_outer(Fixed<Stage> /*stage*/, auto count) {
    run<outer_section(Stage)>(count);
  }

  template <int Stage>
  TENON_INLINE void run_inner(Fixed<Stage> /*stage*/, auto count) {
    run<inner_section(Stage)>(count);
  }

  /// Whole packs and then a tail, each compiled only if the extent calls for it.
  TENON_INLINE void for_each_strip(const Box& box, const auto& body) {
    constexpr Size extent = kernel.extents[axis];
    constexpr bool varies = extent.degree > 0;
    constexpr Index tail = extent.terms[0] % width;
    const Index end = box.end[axis];
    at[axis] = box.begin[axis];
    if constexpr (varies || extent.terms[0] >= width) {
      for (; at[axis] + width <= end; at[axis] += width) body(AllLanes<Arch>{});
    }
    if constexpr (varies || tail != 0) {
      if (at[axis] < end) body(varies ? end - at[axis] : tail);
    }
  }

 private:
  using Axes = std::make_integer_sequence<int, kernel.rank>;

  static constexpr bool sums_are_long = [] {
    Index steps = 1;
    for (int i = kernel.kept; i < kernel.rank; ++i) {
      const Size extent = kernel.extents[i];
      if (extent.degree > 0) return true;
      steps *= i == axis ? round_up(extent.terms[0], width) / width : extent.terms[0];
    }
    return steps > summation_block;
  }();

  template <class Lines>
  struct RegisterFile;

  template <int... I>
  struct RegisterFile<std::integer_sequence<int, I...>>  // NOLINT(misc-multiple-inheritance)
      : Register<I, typename ValueOf<d.lines[I].action, d.lines[I].element, d.lines[I].bits, Arch,
                                     sums_are_long>::type>... {};

  TENON_INLINE explicit CompiledKernel(const Launch& launch) : launch_(launch), n_(launch.frame.n) {
    find_operands(std::make_integer_sequence<int, kernel.instruction_count>{});
  }

  static void run_box(void* /*state*/, const Launch& launch, const Box& box) {
    CompiledKernel engine(launch);
    run_loops<false>(engine, Box(box));
  }

  template <int... A>
  TENON_INLINE Box whole_box(std::integer_sequence<int, A...> /*axes*/) const {
    return {{}, {size_at<kernel.extents[A]>(n_)...}};
  }

  /// Read once, ahead of the loops, since the compiler must assume that any store changes them.
  template <int... I>
  TENON_INLINE void find_operands(std::integer_sequence<int, I...> /*lines*/) {
    (find_operand<d.lines[I].action, d.lines[I].element, d.lines[I].operand>(), ...);
  }

  template <Action A, ElementType Type, int Operand>
  TENON_INLINE void find_operand() {
    if constexpr (Operand != none && A != Action::index && A != Action::check) {
      bases_[Operand] = launch_.address<Stored<ElementOf<Type>>>(Operand);
    }
  }

  template <int Operand, int... A>
  TENON_INLINE Index position(std::integer_sequence<int, A...> /*axes*/) const {
    return (size_at<d.layouts[Operand].offset>(n_) + ... +
            (at[A] * size_at<d.layouts[Operand].strides[A]>(n_)));
  }

  template <int Section>
  TENON_INLINE void run([[maybe_unused]] auto count) {
    constexpr int first = d.start_of(Section);
    [&]<int... I>(std::integer_sequence<int, I...>) TENON_INLINE_LAMBDA {
      (execute<first + I>(count), ...);
    }(std::make_integer_sequence<int, d.start_of(Section + 1) - first>{});
  }

  template <int I, class Count>
  TENON_INLINE void execute([[maybe_unused]] Count count) {
    constexpr Action action = d.lines[I].action;
    constexpr int operand = d.lines[I].operand;
    constexpr int arity = d.lines[I].arity;
    using T = ElementOf<d.lines[I].element>;
    using Last = ElementOf<d.lines[d.lines[I].arguments[arity > 0 ? arity - 1 : 0]].element>;
    [[maybe_unused]] auto& result = held<I>(registers_);
    [[maybe_unused]] auto& a = held<d.lines[I].arguments[0]>(registers_);
    [[maybe_unused]] auto& b = held<d.lines[I].arguments[1]>(registers_);
    if constexpr (action == Action::constant) {
      constexpr T value = from_bits<T>(d.lines[I].bits);
      result = splat<T, Arch>(value);
    } else if constexpr (action == Action::compute) {
      using Op = ops::Arithmetic::Find<d.lines[I].bits>;
      if constexpr (arity == 1) result = compute<Op, Last, Arch>(a);
      if constexpr (arity == 2) result = compute<Op, Last, Arch>(a, b);
      if constexpr (arity == 3) {
        result = compute<Op, Last, Arch>(a, b, held<d.lines[I].arguments[2]>(registers_));
      }
    } else if constexpr (action == Action::cast) {
      result = cast<T, Last, Arch>(a);
    } else if constexpr (action == Action::accumulate) {
      if constexpr (kernel.vectorises_reduced && std::same_as<Count, Index>) {
        result.add(a, count);
      } else {
        result.add(a);
      }
    } else if constexpr (action == Action::finish) {
      result = a.template finish<kernel.vectorises_reduced>();
    } else if constexpr (action == Action::check) {
      check_range<Arch>(launch_, operand, a, b, count);
      result = a;
    } else if constexpr (action == Action::take) {
      result = take<T, Arch>(static_cast<Stored<T>*>(bases_[operand]), a, count);
    } else if constexpr (action == Action::add_at) {
      add_at<T, Arch>(static_cast<T*>(bases_[operand]), a, b, count);
    } else if constexpr (action == Action::put) {
      put<T, Arch>(static_cast<Stored<T>*>(bases_[operand]), a, b, count);
    } else {
      constexpr Pace pace = pace_of(d.layouts[operand].strides[axis]);
      const Index stride = size_at<d.layouts[operand].strides[axis]>(n_);
      const Index offset = position<operand>(Axes{});
      if constexpr (action == Action::index) {
        result = ramp<T, Arch>(launch_.operands[operand].offset + offset, stride);
      } else if constexpr (action == Action::load) {
        result =
            load<T, Arch, pace>(static_cast<Stored<T>*>(bases_[operand]) + offset, stride, count);
      } else {
        store<T, Arch, pace>(static_cast<Stored<T>*>(bases_[operand]) + offset, stride, a, count);
      }
    }
  }

  const Launch& launch_;
  Index n_;
  void* bases_[kernel.operand_count + 1];
  RegisterFile<std::make_integer_sequence<int, kernel.instruction_count>> registers_;
};

template <class Program, int K, class Arch>
using KernelOf = CompiledKernel<KernelHandle<describe<Program, K>()>, Arch>;

/// The kernels of a typed program.
template <class Program, class Arch>
class Kernels {
 public:
  Kernels(const Schedule& /*schedule*/, int /*threads*/, std::pmr::memory_resource& /*resource*/) {}

  static void run(int kernel, const Launch& launch) {
    static constexpr auto table = []<int... K>(std::integer_sequence<int, K...>) {
      return std::array<void (*)(const Launch&), sizeof...(K)>{
          &KernelOf<Program, K, Arch>::launch...};
    }(std::make_integer_sequence<int, Program::staged.kernels.count>{});
    table[std::size_t(kernel)](launch);
  }
};

}  // namespace tenon::detail::cpu
