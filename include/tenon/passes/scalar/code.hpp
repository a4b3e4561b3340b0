#pragma once

#include <tenon/ir/instruction.hpp>
#include <tenon/ops/scalar_program.hpp>
#include <tenon/passes/rewrite/fold_constants.hpp>

namespace TENON_NAMESPACE::detail {

/// Writes the lines of a ScalarProgram. Equal lines are merged, and constants folded, as they come.
class ScalarCode {
 public:
  constexpr explicit ScalarCode(ElementType element) : element_(element) {}

  constexpr int size() const { return lines_.size(); }

  constexpr int constant(double value) {
    return add({Action::constant, element_, 0, 0, {}, none, to_bits(value, element_)});
  }

  constexpr int load(int operand, int offset) {
    return add({Action::load, element_, 0, 0, {}, operand, ElementBits(offset)});
  }

  constexpr bool is(int line, double value) const {
    return lines_[line].action == Action::constant && from_bits<double>(lines_[line].bits) == value;
  }

  /// The identities here hold for NaN and infinity too, as those of `simplify` do.
  constexpr int compute(Hash op, int arity, int a, int b = 0, int c = 0) {
    const bool commutes = op == op_id<ops::Add> || op == op_id<ops::Mul>;
    if (commutes && (is_constant(a) != is_constant(b) ? is_constant(a) : a > b)) {
      return compute(op, arity, b, a);
    }
    if (op == op_id<ops::Where>) {
      if (is_constant(a) || b == c) return is(a, 0) ? c : b;
    } else if (arity == 2 && is_constant(b)) {
      if ((op == op_id<ops::Add> || op == op_id<ops::Sub>) && is(b, 0)) return a;
      if ((op == op_id<ops::Mul> || op == op_id<ops::Div>) && is(b, 1)) return a;
      if (op == op_id<ops::Mul> && is(b, -1)) return compute(op_id<ops::Neg>, 1, a);
      if (op == op_id<ops::Equal> && is_constant(a)) {
        return constant(is(a, from_bits<double>(lines_[b].bits)) ? 1 : 0);
      }
    }
    if (op == op_id<ops::Sub> && is(a, 0)) return compute(op_id<ops::Neg>, 1, b);
    if (op == op_id<ops::Neg> && is(a, 0)) return a;
    if (op == op_id<ops::Neg> && lines_[a].action == Action::compute && lines_[a].bits == op) {
      return lines_[a].arguments[0];
    }
    const int last = arity == 1 ? a : b;
    if (is_constant(a) && is_constant(last) && (commutes || op == op_id<ops::Neg>)) {
      if (const auto bits = fold(op, lines_[a].bits, lines_[last].bits, element_, element_)) {
        return constant(from_bits<double>(*bits));
      }
    }
    return add({Action::compute, element_, 0, arity, {a, b, c}, none, op});
  }

  /// The lines that the elements of some tensors need, with stores of those to `operand` in turn.
  /// Each section ends with the functions whose arguments it has made. A store's section is instead
  /// its element's place in its tensor.
  constexpr Vector<Instruction> finish(const Vector<Vector<int>>& tensors, int operand) const {
    const Vector<Vector<int>> order = by_sections(tensors);
    Vector<int> places(lines_.size(), none);
    Vector<Instruction> code;
    for (int section = 0; section < order.size(); ++section) {
      for (const int at : order[section]) {
        Instruction line = lines_[at];
        line.section = section;
        for (int i = 0; i < line.arity; ++i) line.arguments[i] = places[line.arguments[i]];
        places[at] = code.push(line);
      }
    }
    for (ElementBits offset = 0; const Vector<int>& tensor : tensors) {
      for (int i = 0; i < tensor.size(); ++i) {
        code.push({Action::store, element_, i, 1, {places[tensor[i]]}, operand, offset++});
      }
    }
    return code;
  }

 private:
  constexpr bool is_constant(int line) const { return lines_[line].action == Action::constant; }

  constexpr bool is_function(int line) const {
    return lines_[line].action == Action::compute &&
           ops::ScalarProgram::Plain::index_of(lines_[line].bits) == none;
  }

  constexpr int add(const Instruction& line) {
    const Hash key = line.hash();
    const int known = known_.find(key);
    return known != none ? known : known_.insert(key, lines_.push(line));
  }

  /// The live lines. Even sections hold plain ones, and odd ones functions, sorted by op.
  constexpr Vector<Vector<int>> by_sections(const Vector<Vector<int>>& tensors) const {
    Vector<bool> is_live(lines_.size(), false);
    for (const Vector<int>& tensor : tensors) {
      for (const int result : tensor) is_live[result] = true;
    }
    for (int at = lines_.size() - 1; at >= 0; --at) {
      for (int i = 0; is_live[at] && i < lines_[at].arity; ++i) {
        is_live[lines_[at].arguments[i]] = true;
      }
    }
    Vector<int> ready(lines_.size(), 0);  // the first plain section that may read each
    Vector<Vector<int>> order;
    for (int at = 0; at < lines_.size(); ++at) {
      if (!is_live[at]) continue;
      int section = 0;
      for (int i = 0; i < lines_[at].arity; ++i) {
        if (const int other = ready[lines_[at].arguments[i]]; other > section) section = other;
      }
      const bool calls = is_function(at);
      ready[at] = section + (calls ? 2 : 0);
      while (order.size() <= section + 1) order.push({});
      Vector<int>& list = order[section + (calls ? 1 : 0)];
      int place = list.size();
      while (calls && place > 0 && lines_[list[place - 1]].bits > lines_[at].bits) --place;
      list.insert(place, at);
    }
    return order;
  }

  ElementType element_;
  Vector<Instruction> lines_;
  HashMap known_;
};

}  // namespace TENON_NAMESPACE::detail
