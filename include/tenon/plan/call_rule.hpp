#pragma once

#include <array>
#include <cstddef>
#include <string_view>

#include <tenon/core/compile_error.hpp>
#include <tenon/expr/binding.hpp>
#include <tenon/ir/schedule.hpp>

// Matches the bindings of a typed call to its program's inputs and outputs, in the compiler.
namespace TENON_NAMESPACE::detail {

/// One argument of a call, as its type describes it.
struct Offer {
  enum class Kind : std::uint8_t { stray, input, output, size } kind = Kind::stray;
  std::string_view name{};
  TensorInfo declared{};
  bool has_memory = false;
  ElementType element{};  // of that memory
  std::size_t output = 0;
};

template <class Arg>
inline constexpr Offer offer_of = Offer();  // with braces, g++ 16.2 crashes

template <Name Identity, class Type, class Source>
inline constexpr Offer offer_of<Binding<Identity, Type, Source>> = [] {
  using Given = std::remove_cvref_t<Source>;
  Offer offer{Offer::Kind::input, Identity, Type::info,
              TensorElement<Given> || HostTensor<const Given> || DeviceTensor<Given>,
              Type::element_type()};
  if constexpr (HostTensor<const Given>) offer.element = element_type_of<ElementIn<const Given>>;
  if constexpr (DeviceTensor<Given>) offer.element = element_type_of<typename Given::value_type>;
  return offer;
}();

template <std::size_t Output, class T, class Memory>
inline constexpr Offer offer_of<Destination<Output, T, Memory>>{
    Offer::Kind::output, "", {}, true, element_type_of<T>, Output};

template <class Op>
inline constexpr Offer offer_of<SizeBinding<Op>>{
    Offer::Kind::size, "", {ElementType::int64, Shape::of({SizeBinding<Op>::size})}};

template <class Program, class... Args>
class CallRule {
  static constexpr const auto& schedule = Program::staged;
  static constexpr std::array<Offer, sizeof...(Args)> offers{offer_of<Args>...};

  static constexpr auto inputs = [] {
    constexpr auto each_input = [](auto visit) {
      for (int id = 0; id < schedule.buffers.size(); ++id) {
        if (schedule.buffers[id].storage == Storage::input) visit(id);
      }
    };
    constexpr std::size_t count = [&] {
      std::size_t seen = 0;
      each_input([&seen](int /*id*/) { ++seen; });
      return seen;
    }();
    std::array<int, count> ids{};
    std::size_t at = 0;
    each_input([&](int id) { ids[at++] = id; });
    return ids;
  }();

  /// Which of the program's inputs has this name, or their count.
  static constexpr std::size_t position_of(std::string_view name) {
    std::size_t at = 0;
    while (at < inputs.size() && schedule.name(inputs[at]) != name) ++at;
    return at;
  }

  static constexpr Text fault_of(const Offer& offer) {
    if (offer.kind == Offer::Kind::stray) {
      return Text("call: each argument must be `input = values` or into<i>(memory)");
    }
    if (offer.kind == Offer::Kind::size) {
      const Extent& size = offer.declared.shape[0];
      const int slot = slot_of_size(schedule.size_rules, size.size_name());
      if (slot != none && schedule.size_rules[slot].extent == size) return {};
      return concatenate("call: only the plan's sizes can be given; it has no size ", size);
    }
    if (offer.kind == Offer::Kind::output) {
      if (offer.output >= std::size_t(schedule.outputs.size())) {
        return concatenate("into: the plan has no output ", offer.output);
      }
      const TensorInfo type = schedule.declared_type(schedule.outputs[int(offer.output)]);
      if (type.element == offer.element) return {};
      return concatenate("into: element types must agree; output ", offer.output, " is ", type,
                         ", but the memory holds ", name_of(offer.element));
    }
    const Text subject = concatenate("'", offer.name, "' ", offer.declared);
    if (position_of(offer.name) == inputs.size()) {
      return concatenate("call: only the plan's inputs can be bound; it has no input ", subject);
    }
    const TensorInfo type = schedule.declared_type(inputs[position_of(offer.name)]);
    if (type != offer.declared) {
      return concatenate("call: one name must have one type; ", subject, " is ", type,
                         " in the plan");
    }
    if (!offer.has_memory) {
      return concatenate("call: ", subject, " needs a number or a flat, contiguous range of ",
                         name_of(type.element),
                         ": not nested containers, a std::vector<bool> or a lazy expression");
    }
    if (type.element == offer.element) return {};
    return concatenate("call: element types must agree; ", subject,
                       " is bound to memory that holds ", name_of(offer.element));
  }

  static constexpr Text fault() {
    for (std::size_t i = 0; i < offers.size(); ++i) {
      const Offer& offer = offers[i];
      if (Text text = fault_of(offer); !text.empty()) return text;
      for (std::size_t j = 0; j < i && offer.kind != Offer::Kind::size; ++j) {
        if (offers[j].kind != offer.kind || offers[j].name != offer.name ||
            offers[j].output != offer.output)
          continue;
        if (offer.kind == Offer::Kind::output) {
          return concatenate("into: output ", offer.output, " is given memory twice");
        }
        return concatenate("call: each input is bound once; '", offer.name, "' ", offer.declared,
                           " is bound twice");
      }
    }
    for (const int id : inputs) {
      bool bound = false;
      for (const Offer& offer : offers) bound = bound || offer.name == schedule.name(id);
      if (!bound) {
        return concatenate("call: every input must be bound; '", schedule.name(id), "' ",
                           schedule.declared_type(id), " is missing");
      }
    }
    return {};
  }

 public:
  static constexpr std::size_t input_count = inputs.size();

  /// Which of the call's arguments binds an input.
  static constexpr std::size_t offer_for(std::size_t input) {
    std::size_t at = 0;
    while (offers[at].name != schedule.name(inputs[input])) ++at;
    return at;
  }

  static constexpr Verdict verdict{fault()};
};

}  // namespace TENON_NAMESPACE::detail
