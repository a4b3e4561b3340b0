#pragma once

#include <concepts>
#include <cstddef>
#include <span>
#include <type_traits>
#include <utility>

#include <tenon/core/argument.hpp>
#include <tenon/core/error.hpp>
#include <tenon/core/name.hpp>
#include <tenon/ops/emit.hpp>

namespace TENON_NAMESPACE::detail {

/// What `input = source` makes. It refers to a named source and owns a temporary one.
template <Name Identity, class Type, class Source>
struct Binding {
  static constexpr std::string_view name = Identity;

  Source source;
};

template <Name Identity, class Type, class Source>
constexpr auto bind(Source&& source) {
  using T = typename Type::value_type;
  using Given = std::remove_cvref_t<Source>;
  if constexpr (std::is_arithmetic_v<Given>) {
    static_assert(!std::integral<T> || !std::floating_point<Given>,
                  "tenon: a floating value cannot be bound to an integer input");
    if (!fits(source, element_type_of<T>)) {
      fail<DataError>(concatenate("input '", Identity, "': the value does not fit ", Type::info));
    }
    return Binding<Identity, Type, T>{T(source)};
  } else {
    return Binding<Identity, Type, Source>{std::forward<Source>(source)};
  }
}

/// What `size_of<Length> = value` makes.
template <class Op>
struct SizeBinding;
template <class Op, auto Length>
struct SizeBinding<With<Op, Setting<"extent", Length>>> {
  static constexpr Extent size = Length;
  Index value;
};

/// What `into<Output>(target)` makes. Memory with no shape is held as a span, so that a plan checks
/// nothing that its type already tells.
template <std::size_t Output, class T, class Memory = Argument>
struct Destination {
  static constexpr std::size_t output = Output;
  static constexpr ElementType element = element_type_of<T>;

  Memory target;
};

/// An argument of a call as it is, or if it is a Destination then one that holds an Argument.
TENON_INLINE const auto& in_full(const auto& arg) { return arg; }

template <std::size_t Output, class T, std::size_t Count>
TENON_INLINE auto in_full(const Destination<Output, T, std::span<T, Count>>& destination) {
  return Destination<Output, T>{argument_of(destination.target)};
}

}  // namespace TENON_NAMESPACE::detail

namespace TENON_NAMESPACE {

/// Among a call's bindings, has output number `Output` written to the caller's memory.
template <std::size_t Output = 0, detail::WritableTensor Target>
auto into(Target&& target) {
  using T = detail::ElementIn<Target>;
  if constexpr (!requires { target.shape(); } && requires { std::span(target); }) {
    return detail::Destination<Output, T, decltype(std::span(target))>{target};
  } else {
    return detail::Destination<Output, T>{detail::argument_of(target)};
  }
}

/// Among a call's bindings, has output number `Output` written to memory on a device.
template <std::size_t Output = 0, detail::DeviceTensor Target>
auto into(const Target& target) {
  static_assert(!std::is_const_v<std::remove_pointer_t<decltype(target.device_data())>>,
                "tenon: into needs memory that can be written");
  return detail::Destination<Output, typename Target::value_type>{detail::argument_of(target)};
}

}  // namespace TENON_NAMESPACE
