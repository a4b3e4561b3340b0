#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <ranges>
#include <span>
#include <tuple>
#include <type_traits>
#include <utility>

#include <tenon/cpu/device.hpp>
#include <tenon/cpu/static/layout.hpp>
#include <tenon/cpu/static/runner.hpp>
#include <tenon/plan/call_rule.hpp>

namespace TENON_NAMESPACE {
namespace detail {

/// Memory whose type says that it has `Count` elements.
template <class Memory, std::size_t Count>
concept OfLength = decltype(std::span(std::declval<Memory&>()))::extent == Count;

/// What `stored_in` makes.
template <Name Identity, class Type>
struct StoredValues {
  static constexpr cpu::StoredVariable variable{Identity, Type::info};

  const typename Type::value_type* data;
};

/// Whether an argument of a call is an input whose length the compiler can check.
template <class Arg>
inline constexpr bool has_fixed_length = false;

template <Name Identity, class Type, class Source>
inline constexpr bool has_fixed_length<Binding<Identity, Type, Source>> =
    TensorElement<Source> ? Type::volume() == 1 : OfLength<Source, Type::volume()>;

/// A StaticPlan, under a name that does not spell out its outputs.
template <class Program, class Arch>
class StaticPlanBase {
  static constexpr const auto& schedule = Program::staged;
  static constexpr int buffer_count = schedule.buffers.size();
  static constexpr cpu::StaticLayout<std::size_t{buffer_count}> layout{schedule};

 public:
  /// Gives each variable that the plan holds its first value again.
  void reset() {
    for_each_buffer([&]<int Id>(cpu::Fixed<Id> /*id*/) {
      if constexpr (cpu::is_held(schedule.buffers[Id])) {
        using T = ElementAt<Id>;
        // A seed, and a count of draws, start at zero too.
        constexpr T first = T(schedule.buffers[Id].initializer.first);
        T* const values = static_cast<T*>(own<Id>());
        if (stored_[Id] == nullptr) std::fill_n(values, volume<Id>, first);
        if (stored_[Id] != nullptr) Region{stored_[Id], bytes<Id>}.copy_to(values);
      }
    });
  }

  /// The present value of a variable.
  template <class Variable>
    requires Variable::Leaf::is_variable
  auto value(const Variable& /*variable*/) const {
    constexpr int id = cpu::variable_named(schedule, Variable::name());
    static_assert(id != none && schedule.declared_type(id) == Variable::output_type().info,
                  "tenon: value: the plan has no such variable");
    if constexpr (id != none) return view<id>();
  }

  /// Runs it, with each input bound as `x = values`. The spans returned are good until the next
  /// call.
  template <class... Args>
  auto operator()([[maybe_unused]] const Args&... args) & {
    using Rule = CallRule<Program, Args...>;
    if constexpr (!Program::verdict.ok()) {
      // The constructor has reported it.
    } else if constexpr (!Rule::verdict.ok()) {
      static_assert(sizeof(CompileError<Rule::verdict>) > 0);
    } else if constexpr (!(has_fixed_length<Args> && ...)) {
      static_assert(sizeof...(Args) == 0,
                    "tenon: call: a StaticPlan takes only inputs, each an array or a std::span "
                    "whose type has the input's number of elements");
    } else if constexpr (schedule.is_static() && schedule.host_calls.size() == 0) {
      void* addresses[buffer_count + 1];
      for_each_buffer([&]<int Id>(cpu::Fixed<Id> /*id*/) {
        if constexpr (schedule.buffers[Id].storage == Storage::input) {
          constexpr std::size_t offer = Rule::offer_for(inputs_before(Id));
          addresses[Id] = readable<Id>(std::get<offer>(std::tie(args...)).source);
        } else {
          addresses[Id] = const_cast<ElementAt<Id>*>(view<Id>().data());
        }
      });
      cpu::StaticRunner<Program, Arch>::run(addresses);
    }
    return [&]<int... I>(std::integer_sequence<int, I...> /*outputs*/) {
      if constexpr (sizeof...(I) == 1) {
        return (view<schedule.outputs[I]>(), ...);
      } else {
        return std::tuple{view<schedule.outputs[I]>()...};
      }
    }(std::make_integer_sequence<int, schedule.outputs.size()>{});
  }

 protected:
  /// It is not constexpr, or a global plan's memory would be copied from an image in flash.
  template <Name... Identity, class... Type>
  explicit StaticPlanBase(const StoredValues<Identity, Type>&... stored) {
    (keep<cpu::variable_named(schedule, Identity)>(stored.data), ...);
    reset();
  }

  template <class... Stored>
  static constexpr Verdict verdict{cpu::static_fault(
      schedule, std::array<cpu::StoredVariable, sizeof...(Stored)>{Stored::variable...})};

 private:
  template <int Id>
  using ElementAt = ElementOf<schedule.type(Id).element>;

  template <int Id>
  static constexpr Index bytes = schedule.type(Id).largest_bytes();

  template <int Id>
  static constexpr std::size_t volume = std::size_t{bytes<Id>} / sizeof(ElementAt<Id>);

  template <int Id>
  static constexpr auto literal = [] {
    std::array<ElementAt<Id>, volume<Id>> values{};
    for (int at = schedule.buffers[Id].first; auto& value : values) {
      value = from_bits<ElementAt<Id>>(schedule.literals[at++]);
    }
    return values;
  }();

  static constexpr std::size_t inputs_before(int id) {
    std::size_t count = 0;
    while (id-- > 0) count += schedule.buffers[id].storage == Storage::input ? 1U : 0U;
    return count;
  }

  TENON_INLINE static void for_each_buffer(const auto& visit) {
    cpu::repeat(cpu::Fixed<buffer_count>{}, visit);
  }

  /// A model's header stores all its weights, of which a plan may use some.
  template <int Id>
  void keep([[maybe_unused]] const void* values) {
    if constexpr (Id != none) stored_[Id] = values;
  }

  template <int Id>
  void* own() const {
    constexpr Index offset = layout.offsets[std::size_t{Id}];
    return const_cast<std::byte*>(memory_) + offset;
  }

  /// Of any buffer but an input.
  template <int Id>
  auto view() const {
    using View = std::span<const ElementAt<Id>, volume<Id>>;
    constexpr Buffer buffer = schedule.buffers[Id];
    if constexpr (buffer.storage == Storage::literal) {
      return View(literal<Id>);
    } else {
      constexpr bool is_own = buffer.in_arena() || cpu::is_held(buffer);
      const void* const data = is_own ? own<Id>() : stored_[Id];
      return View(static_cast<const ElementAt<Id>*>(data), volume<Id>);
    }
  }

  /// Where kernels can read an input: where it is, unless the call would write over it there.
  template <int Id>
  void* readable(const auto& source) {
    const Region given{argument_of(source).data, bytes<Id>};
    if constexpr (layout.may_alias(schedule, Id)) {
      if (given.overlaps({memory_, sizeof memory_})) {
        given.copy_to(own<Id>());
        return own<Id>();
      }
    }
    return const_cast<void*>(given.data);
  }

  const void* stored_[buffer_count + 1]{};  // by buffer
  alignas(Arch::alignment()) std::byte memory_[std::size_t{std::max<Index>(layout.bytes, 1)}]{};
};

}  // namespace detail

/// Tells a StaticPlan where the values of a variable are: in an array, or a std::span of that fixed
/// length. The plan never writes there, so they may be in flash. They must outlive it.
template <class Variable, std::ranges::borrowed_range Values>
  requires Variable::Leaf::is_variable
constexpr auto stored_in(const Variable& /*variable*/, Values&& values) {
  static_assert(detail::OfLength<Values, Variable::volume()> &&
                    std::same_as<detail::ElementIn<Values>, typename Variable::value_type>,
                "tenon: stored_in: the values must be an array or a std::span whose type has the "
                "variable's element type and number of elements");
  return detail::StoredValues<Variable::name(), decltype(Variable::output_type())>{
      std::data(values)};
}

/// The compiled form of `Outputs` for the CPU, with all its memory within the object. It needs no
/// Workspace, heap or threads, and serves one call at a time.
template <auto... Outputs>
class StaticPlan
    : public detail::StaticPlanBase<detail::ProgramFor<detail::Target::small_memory, Outputs...>,
                                    detail::cpu::NativeArch> {
 public:
  /// Takes a `stored_in` for each weight. A variable that the program writes, or a state, is held
  /// in the plan. It starts from such values, or else from its constant initialiser.
  template <Name... Identity, class... Type>
  explicit StaticPlan(const detail::StoredValues<Identity, Type>&... stored)
      : StaticPlan::StaticPlanBase(stored...) {
    constexpr const auto& fault =
        StaticPlan::template verdict<detail::StoredValues<Identity, Type>...>;
    if constexpr (!fault.ok()) static_assert(sizeof(detail::CompileError<fault>) > 0);
  }
};

}  // namespace TENON_NAMESPACE
