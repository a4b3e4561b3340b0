#pragma once

#include <cstddef>
#include <utility>

#include <tenon/cpu/kernel_kinds.hpp>
#include <tenon/cpu/loop/accumulator.hpp>
#include <tenon/cpu/loop/nest.hpp>
#include <tenon/cpu/loop/sharing.hpp>
#include <tenon/cpu/simd/prefetch.hpp>
#include <tenon/cpu/simd/registers.hpp>
#include <tenon/cpu/typed/descriptor.hpp>
#include <tenon/cpu/typed/tactics.hpp>
#include <tenon/ops/registry.hpp>

// Kernels instantiated from a constant schedule: each line is inlined and each value a register.
namespace TENON_NAMESPACE::detail::cpu {

template <int Line, class Value>
struct Register {
  Value value;
};

template <int Line>
struct Register<Line, void> {};

template <Action A, ElementType Type, Hash Op, class Arch, bool Long>
struct ValueOf {
  using type = Pack<ElementOf<Type>, Arch>;
};

template <ElementType Type, Hash Op, class Arch, bool Long>
struct ValueOf<Action::accumulate, Type, Op, Arch, Long> {
  using type = Accumulator<ops::Reductions::Find<Op>, ElementOf<Type>, Arch, Long>;
};

/// Takes the place of a count of lanes that does not matter.
struct AnyLanes {
  TENON_INLINE explicit AnyLanes(auto /*count*/) {}
};

template <class Short, class Arch>
class CompiledKernel {
  static constexpr const auto& d = Resolved<Short>::value;
  static constexpr Kernel kernel = d.kernel;
  static constexpr int axis = kernel.vector_axis();
  static constexpr int last = kernel.rank - 1;
  static constexpr Index width = lanes_of<Arch>;
  static constexpr Tactics tactics{kernel,    d.lines, d.layouts,
                                   d.longest, width,   vector_registers<Arch>};
  static constexpr int interleaving = tactics.interleaving;

  // Unless the position is pinned, a compiler keeps a pointer for each operand and each prefetch,
  // and may spill them. Within a row that has several stages, g++ does better with those pointers.
#ifdef __clang__
  static constexpr bool pins_position = true;
#else
  static constexpr bool pins_position = kernel.stages < 2;
#endif

 public:
  Index at[max_rank]{};

  TENON_FLATTEN TENON_NOINLINE static void launch(const Launch& launch) { launch_inline(launch); }

  /// The same, as a part of its caller.
  TENON_INLINE static void launch_inline(const Launch& launch) {
    if constexpr (kernel.is_direct) {
      SmallConvolution<Arch>::run(bind(launch));
    } else if constexpr (is_small_matmul<Arch>(kernel, d.layouts)) {
      // With its operands found before the product's stores, the compiler can see that the
      // epilogue reads what those wrote, and hand it the sums in their registers.
      Column waiting{};
      CompiledKernel epilogue(launch, &waiting);
      run_small_matmul<Arch, ElementOf<kernel.element>, Resolved<Short>>(launch);
      run_loops<false>(epilogue, whole_box(launch, Axes{}));
    } else if constexpr (kernel.kind != StepKind::loops) {
      run_kernel<kernel.kind, Arch, ElementOf<kernel.element>>(launch, run_box, nullptr);
    } else if constexpr (!tactics.may_share) {
      run_over(launch, whole_box(launch, Axes{}));
    } else if (launch.threads == 1) {
      run_box(nullptr, launch, whole_box(launch, Axes{}));
    } else {
      share_loops(launch, run_box, nullptr);
    }
  }

  /// Of a direct convolution. The body for a single sample has its channels along the lanes.
  static BoundLaunch bind(const Launch& launch) {
    constexpr Size samples = kernel.extents[last];
    if constexpr (lines > 0 && may_be_one(samples) && !kernel.extents[1].is(1)) {
      if (size_at<samples>(launch.frame.n) == 1) {
        return {launch, CompiledKernel<KernelHandle<for_one_sample(d)>, Arch>::run_whole, nullptr};
      }
    }
    return {launch, run_box, nullptr};
  }

  /// A BodyRunner for a box that is known to be the whole kernel.
  TENON_FLATTEN TENON_NOINLINE static void run_whole(void* /*state*/, const Launch& launch,
                                                     const Box& /*box*/) {
    run_over(launch, whole_box(launch, Axes{}));
  }

  static constexpr Fixed<kernel.kept> kept() { return {}; }
  static constexpr Fixed<kernel.stages> stages() { return {}; }
  static constexpr Fixed<axis> vector_axis() { return {}; }
  static constexpr Fixed<last> last_axis() { return {}; }

  TENON_INLINE void run_setup() { run<0>(Index{1}); }

  template <int Stage>
  TENON_INLINE void run_outer(Fixed<Stage> /*stage*/, [[maybe_unused]] Interval strip) {
    if constexpr (kernel.vectorises_reduced) {
      run<outer_section(Stage)>(Index{1});
    } else {
      run_packs<outer_section(Stage)>(strip);
    }
  }

  template <int Stage>
  TENON_INLINE void run_inner(Fixed<Stage> /*stage*/, [[maybe_unused]] Interval strip,
                              const Box& box) {
    constexpr int section = inner_section(Stage);
    const Index end = box.end[last];
    if constexpr (kernel.vectorises_reduced) {
      run_packs<section>({0, end});
    } else {
      at[last] = 0;
      if constexpr (tactics.interleaves(section)) {
        for (; at[last] + interleaving <= end; at[last] += interleaving) {
          run_packs<section, interleaving>(strip);
          // Or g++ joins two rounds, and reads more rows at once than a prefetcher follows well.
          if constexpr (tactics.has_columns) at[last] = pinned(at[last]);
        }
      }
      if constexpr (!tactics.interleaves(section) || leaves_over(last, interleaving)) {
        for (; at[last] < end; ++at[last]) run_packs<section>(strip);
      }
    }
  }

  /// A reduction takes as many packs at once as it has columns for.
  TENON_INLINE void for_each_strip(const Box& box, const auto& body) {
    const Index end = box.end[axis];
    if constexpr (kernel.stages == 0 || is_within(axis, columns * width)) {
      body(Interval{box.begin[axis], end});
    } else {
      for (Index first = box.begin[axis]; first < end; first += columns * width) {
        body(Interval::from(first, columns * width, end));
      }
    }
  }

 private:
  using Axes = std::make_integer_sequence<int, kernel.rank>;
  using Lines = std::make_integer_sequence<int, kernel.instruction_count>;

  static constexpr bool is_within(int along, Index length) {
    return kernel.extents[along].is_static() && kernel.extents[along].fixed <= length;
  }

  static constexpr bool leaves_over(int along, Index step) {
    return !kernel.extents[along].is_static() || kernel.extents[along].fixed % step != 0;
  }

  template <int I>
  using ValueAt = typename ValueOf<d.lines[I].action, d.lines[I].element, d.lines[I].bits, Arch,
                                   tactics.sums_are_long>::type;

  static constexpr int lines = kernel.instruction_count;
  static constexpr int slot_count = d.slot_count();

  /// Register `copy * lines + i` is for a copy of line i.
  template <class Numbers, bool InColumn>
  struct RegisterFile;

  template <int... R, bool InColumn>  // NOLINTNEXTLINE(misc-multiple-inheritance)
  struct RegisterFile<std::integer_sequence<int, R...>, InColumn>
      : Register<R, std::conditional_t<tactics.in_column[R % lines] == InColumn, ValueAt<R % lines>,
                                       void>>... {};

  /// The values that wait in memory, for one pack of a strip.
  using Column = std::conditional_t<tactics.has_columns, RegisterFile<Lines, true>, int>;

  static constexpr Index columns = tactics.columns(sizeof(Column));

  TENON_INLINE CompiledKernel(const Launch& launch, Column* first_column)
      : launch_(launch), columns_(first_column) {
    find_operands(std::make_integer_sequence<int, kernel.operand_count>{},
                  std::make_integer_sequence<int, slot_count>{});
  }

  template <int... A>
  TENON_INLINE static Box whole_box(const Launch& launch, std::integer_sequence<int, A...>) {
    return {{}, {size_at<kernel.extents[A]>(launch.frame.n)...}};
  }

  /// A copy of `box`, in which the compiler can see the bounds of the axes that are never cut.
  template <int... A>
  TENON_INLINE static Box known(const Launch& launch, const Box& box,
                                std::integer_sequence<int, A...> /*axes*/) {
    return {{(tactics.is_cut[A] ? box.begin[A] : 0)...},
            {(tactics.is_cut[A] ? box.end[A] : size_at<kernel.extents[A]>(launch.frame.n))...}};
  }

  TENON_FLATTEN TENON_NOINLINE static void run_box(void* /*state*/, const Launch& launch,
                                                   const Box& box) {
    run_over(launch, known(launch, box, Axes{}));
  }

  TENON_INLINE static void run_over(const Launch& launch, const Box& box) {
    Column waiting[std::size_t(columns)];  // not a member: an indexed one would pin all to memory
    CompiledKernel engine(launch, waiting);
    run_loops<kernel.vectorises_reduced>(engine, box);
  }

  /// Read once, ahead of the loops, since the compiler must assume that any store changes them.
  template <int... Operand, int... Slot>
  TENON_INLINE void find_operands(std::integer_sequence<int, Operand...> /*operands*/,
                                  std::integer_sequence<int, Slot...> /*slots*/) {
    ((n_[Slot] = launch_.frame.n[Slot]), ...);
    ((bases_[Operand] = launch_.template address_of<d.element_bytes(Operand)>(Operand)), ...);
  }

  /// Where an operand is for one of the interleaved copies, which lie along the last axis. Operands
  /// of one layout share the code.
  template <int Operand, int... A>
  TENON_INLINE Index position(int copy, std::integer_sequence<int, A...> /*axes*/) const {
    return (size_at<d.layouts[Operand].offset>(n_) + ... +
            ((at[A] + (A != last   ? 0
                       : A == axis ? copy * width
                                   : copy)) *
             size_at<d.layouts[Operand].strides[A]>(n_)));
  }

  /// Runs a section on each pack of a strip, for `Rows` positions of the last axis. Groups of
  /// packs, single packs and a tail are each compiled only if the extent calls for them.
  template <int Section, int Rows = 1>
  TENON_INLINE void run_packs([[maybe_unused]] Interval strip) {
    constexpr bool in_groups = axis == last && tactics.interleaves(Section);
    if constexpr (d.start_of(Section) < d.start_of(Section + 1)) {
      at[axis] = strip.begin;
      column_ = columns_;
      if constexpr (in_groups) {
        for (; at[axis] + interleaving * width <= strip.end; at[axis] += interleaving * width) {
          run<Section, interleaving>(AllLanes<Arch>{});
        }
      }
      if constexpr (is_brief(kernel) && lines <= 2 && kernel.stages == 0) {
        // A compiler drops a copy that is unrolled, by storing where it would have copied to.
        TENON_UNROLL(64)
        for (; at[axis] + width <= strip.end; at[axis] += width) run<Section>(AllLanes<Arch>{});
      } else if constexpr (!is_within(axis, width - 1) &&
                           (!in_groups || kernel.has_product() ||
                            leaves_over(axis, interleaving * width))) {
        for (; at[axis] + width <= strip.end; at[axis] += width) {
          run<Section, Rows>(AllLanes<Arch>{});
          if constexpr (tactics.has_columns) ++column_;
        }
      }
      if constexpr (leaves_over(axis, width)) {
        constexpr bool varies = !kernel.extents[axis].is_static();
        constexpr Index tail = kernel.extents[axis].fixed % width;
        if (at[axis] < strip.end) run<Section, Rows>(varies ? strip.end - at[axis] : tail);
      }
    }
  }

  /// Whether a line is the same for any number of lanes and of copies, and so is compiled once.
  static constexpr bool is_plain(int line) {
    const Action action = d.lines[line].action;
    return (action == Action::compute && !is_long_chain(d.lines[line])) || action == Action::cast;
  }

  template <int Section, int Copies = 1>
  TENON_INLINE void run([[maybe_unused]] auto count) {
    constexpr int first = d.start_of(Section);
    constexpr auto all =
        std::make_integer_sequence<int, (d.start_of(Section + 1) - first) * Copies>{};
    if constexpr (tactics.prefetches_in(Section)) {
      if constexpr (pins_position) at[axis] = pinned(at[axis]);
      prefetch_streams<Section, Copies>(Lines{});
    }
    if constexpr (all.size() > 0) run_lines<first, Copies>(count, all);
  }

  template <int Line, class Count>
  using LanesFor = std::conditional_t<is_plain(Line), AnyLanes, Count>;

  /// Each line runs for all the copies before the next does.
  template <int First, int Copies, class Count, int... I>
  TENON_INLINE_LATE void run_lines(Count count, std::integer_sequence<int, I...> /*all*/) {
    (execute<First + I / Copies, I % Copies, (is_plain(First + I / Copies) ? 1 : Copies)>(
         LanesFor<First + I / Copies, Count>(count)),
     ...);
  }

  /// A brief kernel may be inlined into a caller that flattens nothing.
  template <int First, int Copies, class Count, int... I>
    requires(is_brief(kernel))
  TENON_INLINE void run_lines(Count count, std::integer_sequence<int, I...> /*all*/) {
    (execute<First + I / Copies, I % Copies, (is_plain(First + I / Copies) ? 1 : Copies)>(
         LanesFor<First + I / Copies, Count>(count)),
     ...);
  }

  template <int Section, int Copies, int... I>
  TENON_INLINE void prefetch_streams(std::integer_sequence<int, I...> /*lines*/) const {
    (prefetch_stream<tactics.fetched_in[I] == Section ? d.lines[I].operand : none,
                     d.lines[I].element, Copies>(),
     ...);
  }

  template <int Operand, ElementType Type, int Copies>
  TENON_INLINE void prefetch_stream() const {
    if constexpr (Operand != none) {
      using T = Stored<ElementOf<Type>>;
      constexpr int packs_in_line = std::max(int(memory_alignment / width / Index{sizeof(T)}), 1);
      const Index ahead = kernel.stages > 1
                              ? size_at<d.layouts[Operand].strides[std::max(axis - 1, 0)]>(n_)
                              : prefetch_distance / Index{sizeof(T)};
      TENON_UNROLL(4)
      for (int copy = 0; copy < Copies; copy += packs_in_line) {
        const Index offset = position<d.first_laid_like(Operand)>(copy, Axes{}) + ahead;
        prefetch<Cache::l1>(static_cast<const T*>(bases_[Operand]), offset);
      }
    }
  }

  static constexpr int register_of(int line, int copy) {
    const bool is_copied = !tactics.in_column[line] && tactics.interleaves(d.lines[line].section) &&
                           d.lines[line].action != Action::accumulate;
    return is_copied ? copy * lines + line : line;
  }

  /// The member that points at a line's file. A function would be inlined thrice for each line.
  template <bool InColumn, class Self = CompiledKernel>
  static constexpr auto file = [] {
    if constexpr (InColumn) {
      return &Self::column_;
    } else {
      return &Self::registers_;
    }
  }();

  template <int I, int Copy>
  using Held = Register<register_of(I, Copy), ValueAt<I>>&;

  template <int I, int Copy>
  TENON_INLINE auto& value() {
    return static_cast<Held<I, Copy>>(*(this->*file<tactics.in_column[I]>)).value;
  }

  /// `Count` copies of a value, from number `Copy` on, as Twins.
  template <int I, int Copy, int Count>
  TENON_INLINE auto join() {
    if constexpr (Count == 1) {
      return value<I, Copy>();
    } else {
      return vector_math::Twin(join<I, Copy, Count / 2>(), join<I, Copy + Count / 2, Count / 2>());
    }
  }

  /// The inverse of join.
  template <int I, int Copy, int Count = tactics.in_step>
  TENON_INLINE void part(auto joined) {
    if constexpr (Count == 1) {
      value<I, Copy>() = joined;
    } else {
      part<I, Copy, Count / 2>(joined.first);
      part<I, Copy + Count / 2, Count / 2>(joined.second);
    }
  }

  template <int I, int Copy, int Copies, class Count>
  TENON_INLINE void execute([[maybe_unused]] Count count) {
    constexpr Action action = d.lines[I].action;
    constexpr int operand = d.lines[I].operand;
    constexpr int arity = d.lines[I].arity;
    constexpr int first = d.lines[I].arguments[0];
    using T = ElementOf<d.lines[I].element>;
    using Last = ElementOf<d.lines[d.lines[I].arguments[arity > 0 ? arity - 1 : 0]].element>;
    // As value() does. A function for each line and copy would be a quarter of all that is
    // compiled.
    constexpr int x = arity > 0 ? first : I;
    constexpr int y = arity > 1 ? d.lines[I].arguments[1] : I;
    [[maybe_unused]] auto& result =
        static_cast<Held<I, Copy>>(*(this->*file<tactics.in_column[I]>)).value;
    [[maybe_unused]] auto& a =
        static_cast<Held<x, Copy>>(*(this->*file<tactics.in_column[x]>)).value;
    [[maybe_unused]] auto& b =
        static_cast<Held<y, Copy>>(*(this->*file<tactics.in_column[y]>)).value;
    if constexpr (action == Action::constant) {
      constexpr T constant = from_bits<T>(d.lines[I].bits);
      result = splat<T, Arch>(constant);
    } else if constexpr (Copies > 1 && is_long_chain(d.lines[I])) {
      if constexpr (Copy % tactics.in_step == 0) {
        using Op = ops::Arithmetic::Find<d.lines[I].bits>;
        part<I, Copy>(Op::compute(PackMath{}, join<first, Copy, tactics.in_step>()));
      }
    } else if constexpr (action == Action::compute) {
      using Op = ops::Arithmetic::Find<d.lines[I].bits>;
      if constexpr (arity == 1) result = compute<Op, Last, Arch>(a);
      if constexpr (arity == 2) result = compute<Op, Last, Arch>(a, b);
      if constexpr (arity == 3) {
        result = compute<Op, Last, Arch>(a, b, value<d.lines[I].arguments[2], Copy>());
      }
    } else if constexpr (action == Action::cast) {
      result = cast<T, Last, Arch>(a);
    } else if constexpr (action == Action::accumulate) {
      if constexpr (Copies > 1) {
        if constexpr (Copy == 0) {
          result.template add<is_addition(d.lines[first])>(a, value<first, 1>(), value<first, 2>(),
                                                           value<first, 3>());
        }
      } else if constexpr (kernel.vectorises_reduced && std::same_as<Count, Index>) {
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
      [[maybe_unused]] constexpr Pace pace = pace_of(d.layouts[operand].strides[axis]);
      [[maybe_unused]] const Index stride = size_at<d.layouts[operand].strides[axis]>(n_);
      [[maybe_unused]] const Index offset = position<d.first_laid_like(operand)>(Copy, Axes{});
      if constexpr (action == Action::index) {
        result = ramp<T, Arch>(launch_.operands[operand].offset + offset, stride);
      } else if constexpr (action == Action::load) {
        result =
            load<T, Arch, pace>(static_cast<Stored<T>*>(bases_[operand]) + offset, stride, count);
      } else if constexpr (tactics.is_paired[I + 1]) {
        store_pair(static_cast<float*>(bases_[operand]) + offset,
                   static_cast<float*>(bases_[d.lines[I + 1].operand]) + offset, a,
                   value<d.lines[I + 1].arguments[0], Copy>(), count);
      } else if constexpr (!tactics.is_paired[I]) {
        store<T, Arch, pace>(static_cast<Stored<T>*>(bases_[operand]) + offset, stride, a, count);
      }
    }
  }

  const Launch& launch_;
  Index n_[slot_count + 1];
  void* bases_[kernel.operand_count + 1];
  Column* columns_;
  Column* column_ = columns_;
  RegisterFile<
      std::make_integer_sequence<int, (tactics.interleaved != 0 ? interleaving : 1) * lines>, false>
      registers_[1];
};

template <class Program, int K, class Arch>
using KernelOf = CompiledKernel<KernelHandle<describe<Program, K>()>, Arch>;

}  // namespace TENON_NAMESPACE::detail::cpu
