#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include <tenon/device/source/code.hpp>
#include <tenon/device/source/scatter.hpp>
#include <tenon/device/source/unit.hpp>
#include <tenon/ops/registry.hpp>

namespace TENON_NAMESPACE::detail::device {

/// The text of a kernel's lines. Line i is the variable `v<i>`, at the position `a0, a1, ...`.
///
/// Where the CPU carries a value from one stage to the next through memory, this computes it again:
/// threads cannot share a row of scratch, and arithmetic is what an accelerator has to spare.
class Body {
 public:
  /// With `holds_product`, the kernel's product is the variable `product`, and is not loaded.
  explicit Body(Unit& unit, bool holds_product = false)
      : unit_(unit), holds_product_(holds_product) {
    for (int at = 0; at < size(); ++at) {
      if (line(at).action > Action::store && is_effect(at))
        scatters_.try_emplace(at, unit, line(at));
    }
  }

  int size() const { return unit_.kernel.instruction_count; }
  const Instruction& line(int at) const { return unit_.body()[std::size_t(at)]; }
  Code value(int at) const { return {fill("v$", {source_of(at)}), line(at).element}; }

  /// Whether the section writes, checks or accumulates anything.
  bool has_effects(int section) const {
    for (int at = 0; at < size(); ++at) {
      if (line(at).section == section && is_effect(at)) return true;
    }
    return false;
  }

  /// Defines the values of a section that is outside the reduced loops, and does its writes if
  /// `owner` holds. Unless `reader` holds, the values are 0 and no memory is touched.
  void write_outer(Writer& out, int section, std::string_view owner = "true",
                   std::string_view reader = {}) const {
    for (int at = 0; at < size(); ++at) {
      if (line(at).section == section) write_line(out, at, owner, false, reader);
    }
  }

  /// Runs a section's effects at one position, or with `vector` at that many along the vector axis.
  /// There the position must be named `start`, not `a<axis>`.
  void write_inner(Writer& out, int section, std::string_view owner, bool vector) const {
    const std::vector<int> lines = needs_of(section);
    const int axis = unit_.kernel.vector_axis();
    const auto whole_vectors = [&](Action action, const auto& write) {
      for (const int at : lines) {
        if (vector && line(at).action == action && is_aligned(line(at).operand)) {
          write(at, stored(line(at).element), line(at).operand);
        }
      }
    };
    out.open();
    out.line("idx a$ = start;", {axis});
    whole_vectors(Action::load, [&](int at, const Piece& type, int i) {
      out.line("const $x4 q$ = *(GLOBAL const $x4*)(p$ + $);", {type, at, type, i, offset(i)});
    });
    whole_vectors(Action::store,
                  [&](int at, const Piece& type, int) { out.line("$x4 q$;", {type, at}); });
    if (vector) {
      out.open_unrolled("element", vector_width);
      out.line("a$ = start + element;", {axis});
    }
    for (const int at : lines) write_line(out, at, owner, vector);
    if (vector) {
      out.close();
      out.line("a$ = start;", {axis});
    }
    whole_vectors(Action::store, [&](int at, const Piece& type, int i) {
      out.line("if ($) *(GLOBAL $x4*)(p$ + $) = q$;", {owner, type, i, offset(i), at});
    });
    out.close();
  }

  /// Within a function of `host`, computes the element at `position` of an operand of `reader` by
  /// that operand's recipe. Returns the name of the value.
  static std::string write_recipe(Writer& out, Unit& host, const Unit& reader, int operand,
                                  const std::string& position) {
    Unit map = reader.maker_of(operand);
    const Body body(map);
    const std::string name = fill("w$", {out.text().size()});
    out.line("$ $;", {reader.type(operand).element, name});
    out.open();
    out.line("const idx $_at = $ + $;", {name, reader.operand(operand).offset, position});
    out.split(name + "_at", map.axes(0, map.kernel.rank));
    for (int i = 0; i < map.operand_count(); ++i) {
      if (!map.is_memory(i)) out.line("const i64 o$ = $;", {i, map.operand(i).offset});
    }
    for (int at = 0; at < body.size(); ++at) {
      const Instruction& each = body.line(at);
      if (each.action == Action::store) {
        out.line("$ = $;", {name, body.value(each.arguments[0]).text});
      } else if (each.action == Action::load) {
        const int i = each.operand;
        const std::string element =
            map.recipe(i).step != none
                ? write_recipe(out, host, map, i, body.offset(i))
                : fill("p$[$]", {host.borrow(map.operand(i)), body.offset(i)});
        out.line("const $ v$ = $;", {each.element, at, element});
      } else {
        body.write_line(out, at, "true", false);
      }
    }
    out.close();
    return name;
  }

  /// The running result of the accumulate `at`, with `x` added.
  std::string combined(int at, const Code& running, const Code& x) const {
    if (line(at).bits == op_id<ops::ReduceSum>) return (running + x).text;
    if (line(at).bits == op_id<ops::ReduceProduct>) return SourceMath::multiply(running, x).text;
    return (line(at).bits == op_id<ops::ReduceMax> ? SourceMath::maximum : SourceMath::minimum)(
               running, x)
        .text;
  }

  std::string identity(int at) const {
    if (line(at).bits == op_id<ops::ReduceSum>) return "0";
    if (line(at).bits == op_id<ops::ReduceProduct>) return "1";
    return extreme_code(line(at).element, line(at).bits == op_id<ops::ReduceMin>).text;
  }

  /// Adds the functions that must follow the kernel's own.
  void finish() const {
    for (const auto& entry : scatters_) entry.second.add_functions(unit_);
  }

 private:
  /// The line that stores an operand, or none.
  int store_to(int operand) const {
    for (int at = 0; at < size(); ++at) {
      if (line(at).action == Action::store && line(at).operand == operand) return at;
    }
    return none;
  }

  /// The line that computes a value: itself, unless it loads what this kernel stored.
  int source_of(int at) const {
    const int store = line(at).action == Action::load ? store_to(line(at).operand) : none;
    return store == none ? at : source_of(line(store).arguments[0]);
  }

  /// Any index into such an operand has failed its check, and no offset is safe in its place.
  bool is_empty(int operand) const { return unit_.type(operand).shape.largest_volume() == 0; }

  bool is_effect(int at) const {
    const Action action = line(at).action;
    if (action == Action::store) return !unit_.is_private(line(at).operand);
    if (action > Action::store) return !is_empty(line(at).operand);
    return action == Action::check || action == Action::accumulate;
  }

  /// The section's effects, and the lines that they need but for those defined outside.
  std::vector<int> needs_of(int section) const {
    std::vector<bool> needed(unit_.body().size());
    std::vector<int> lines;
    for (int at = size() - 1; at >= 0; --at) {
      const Instruction& each = line(at);
      const bool is_inside = each.section == section || is_inner(each.section);
      if (!(each.section == section && is_effect(at)) && !(is_inside && needed[std::size_t(at)]))
        continue;
      lines.insert(lines.begin(), at);
      for (int i = 0; i < each.arity; ++i) needed[std::size_t(source_of(each.arguments[i]))] = true;
    }
    return lines;
  }

  bool is_aligned(int operand) const {
    const Layout& layout = unit_.layout(operand);
    for (int axis = 0; axis < unit_.kernel.rank; ++axis) {
      const Size& stride = layout.strides[axis];
      if (!(axis == unit_.kernel.vector_axis() ? stride.is(1) : is_whole_vectors(stride)))
        return false;
    }
    return unit_.starts_aligned(operand);
  }

  std::string offset(int operand, std::string_view cast = "") const {
    const Layout& layout = unit_.layout(operand);
    std::string text = Piece(layout.offset).text;
    for (int axis = 0; axis < unit_.kernel.rank; ++axis) {
      if (!layout.strides[axis].is(0))
        text += fill(" + $a$ * $", {cast, axis, layout.strides[axis]});
    }
    return text;
  }

  void write_line(Writer& out, int at, std::string_view owner, bool vector,
                  std::string_view reader = {}) const {
    const Instruction& each = line(at);
    const auto argument = [&](int i) { return value(each.arguments[i]); };
    const bool is_move = each.action == Action::load || each.action == Action::store;
    std::string element;
    if (is_move && holds_product_ && each.operand == 2) {
      element = "product";
    } else if (is_move) {
      element = vector && is_aligned(each.operand)
                    ? fill("q$.at[element]", {at})
                    : fill("p$[$]", {each.operand, offset(each.operand)});
    }
    if (each.action == Action::accumulate) {
      out.line("v$ = $;", {at, combined(at, value(at), argument(0))});
    } else if (each.action == Action::store) {
      if (is_effect(at)) out.line("if ($) $ = $;", {owner, element, argument(0).text});
    } else if (each.action > Action::store) {
      if (!is_effect(at)) return;
      out.line("if ($) $", {owner, scatters_.at(at).record(argument(0).text, argument(1).text)});
    } else {
      const std::string result = is_move ? element : expression(each);
      out.line("const $ v$ = $;",
               {each.element, at, reader.empty() ? result : fill("$ ? ($) : 0", {reader, result})});
    }
  }

  std::string expression(const Instruction& each) const {
    const Code a = value(each.arguments[0]);
    const Code b = value(each.arguments[1]);
    switch (each.action) {
      case Action::constant:
        return visit_element(each.element, [&]<class T>(T /*zero*/) {
          return literal_code(from_bits<T>(each.bits)).text;
        });
      case Action::index:
        return fill("($)(o$ + $)", {each.element, each.operand, offset(each.operand, "(i64)")});
      case Action::cast: return cast_code(a, each.element);
      case Action::check:  // its operand is the buffer to blame
        return fill("checked(fault, $, $, $)",
                    {unit_.operand(each.operand).buffer, a.text, b.text});
      case Action::take:
        return is_empty(each.operand) ? "0" : fill("p$[$]", {each.operand, a.text});
      case Action::finish: return a.text;
      default: return arithmetic_text(each.bits, a, b, value(each.arguments[2]));
    }
  }

  static std::string arithmetic_text(Hash op, const Code& a, const Code& b, const Code& c) {
    std::string text;
    ops::Arithmetic::visit(op, [&]<class Op>(Op /*op*/) {
      if constexpr (Op::arity == 1) text = Op::compute(SourceMath{}, a).text;
      if constexpr (Op::arity == 2) text = Op::compute(SourceMath{}, a, b).text;
      if constexpr (Op::arity == 3) text = Op::compute(SourceMath{}, a, b, c).text;
    });
    return text;
  }

  Unit& unit_;
  bool holds_product_;
  std::map<int, Scatter> scatters_;  // by line
};

}  // namespace TENON_NAMESPACE::detail::device
