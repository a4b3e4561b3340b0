#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include <tenon/core/shape.hpp>
#include <tenon/core/vector.hpp>

// The equation of an einsum: its labels, their lengths, and the order of its products.
namespace TENON_NAMESPACE::detail::ops {

/// Bit i stands for label i. The axes of an ellipsis come first, aligned on the right, and then the
/// letters in the order of ASCII, which is the order of an implicit output.
using LabelSet = std::uint64_t;

inline constexpr int label_count = max_rank + 2 * 26;

constexpr LabelSet label_bit(int label) { return LabelSet{1} << label; }

/// The label of each axis of one tensor.
using Labels = Vector<int>;

constexpr LabelSet set_of(const auto& labels) {
  LabelSet set = 0;
  for (const int label : labels) set |= label_bit(label);
  return set;
}

/// Those of `labels` that are in `set`, in their order.
constexpr Labels among(const auto& labels, LabelSet set) {
  Labels kept;
  for (const int label : labels) {
    if ((set & label_bit(label)) != 0) kept.push(label);
  }
  return kept;
}

/// The constructor reads the attribute "equation", and reports what is wrong to the Signature.
struct Equation {
  /// Multiplies two operands, whose product takes the place of the first.
  struct Step {
    int first;
    int second;
    LabelSet kept;  // the labels that the output or another operand has
  };

  Vector<Labels> operands;
  Labels output;
  Extent lengths[label_count]{};
  Vector<Step> steps;  // they leave the result in place of operand 0

  constexpr explicit Equation(auto& s) {
    const auto text = s.attributes.text("equation");
    const std::size_t arrow = text.find("->");
    for (auto& length : lengths) length = 1;
    read_operands(s, text.substr(0, arrow));
    if (!s.ok()) return;
    if (arrow == text.npos) {
      for (int label = 0; label < label_count; ++label) {
        if (uses_[label] == 1 || (label < max_rank && uses_[label] > 0)) output.push(label);
      }
    } else {
      read_output(s, text.substr(arrow + 2));
    }
    if (s.require(output.size() <= max_rank, "a tensor has at most 6 axes")) order_steps(s);
  }

  constexpr Shape shape_of(const auto& labels) const {
    Shape shape{};
    for (const int label : labels) shape.push(lengths[label]);
    return shape;
  }

 private:
  /// The labels that `text` spells, with `unnamed` of them for its ellipsis if it has one.
  static constexpr Labels read(auto& s, auto text, int unnamed) {
    Labels labels;
    const std::size_t ellipsis = text.find("...");
    for (std::size_t at = 0; at < text.size(); ++at) {
      const char letter = text[at];
      if (at == ellipsis) {
        for (int label = max_rank - unnamed; label < max_rank; ++label) labels.push(label);
        at += 2;
      } else if (letter >= 'A' && letter <= 'Z') {
        labels.push(max_rank + letter - 'A');
      } else if (letter >= 'a' && letter <= 'z') {
        labels.push(max_rank + 26 + letter - 'a');
      } else {
        s.require(letter == ' ', "subscripts must be letters, with at most one '...' in a term");
      }
    }
    return labels;
  }

  constexpr void read_operands(auto& s, auto text) {
    for (int i = 0; i < s.arity(); ++i) {
      const std::size_t comma = text.find(',');
      if (!s.require((comma == text.npos) == (i + 1 == s.arity()),
                     "the equation must have one term for each operand")) {
        return;
      }
      const auto term = text.substr(0, comma);
      const auto& shape = s[i].shape;
      const auto labels = read(s, term, shape.rank - read(s, term, 0).size());
      if (!s.require(labels.size() == shape.rank, "a term must have one subscript for each axis")) {
        return;
      }
      LabelSet varying = 0;
      for (int axis = 0; axis < shape.rank; ++axis) {
        note_axis(s, labels, shape, axis);
        if (shape[axis] != 1) varying |= label_bit(labels[axis]);
      }
      operands.push(labels);
      varying_.push(varying);
      text.remove_prefix(comma + 1);
    }
  }

  /// An axis of length 1 broadcasts against other operands, but not within its own.
  constexpr void note_axis(auto& s, const Labels& labels, const auto& shape, int axis) {
    constexpr std::string_view rule = "axes with one subscript must have one length";
    const int label = labels[axis];
    for (int earlier = 0; earlier < axis; ++earlier) {
      if (labels[earlier] == label) s.agree(shape[earlier], shape[axis], rule);
    }
    if (lengths[label] == 1) lengths[label] = shape[axis];
    if (shape[axis] != 1) s.agree(lengths[label], shape[axis], rule);
    ++uses_[label];
  }

  constexpr void read_output(auto& s, auto text) {
    int unnamed = 0;
    for (int label = 0; label < max_rank; ++label) unnamed += uses_[label] > 0 ? 1 : 0;
    output = read(s, text, unnamed);
    for (const int label : output) {
      s.require(uses_[label] > 0, "a subscript of the output must be one of an operand's");
    }
    s.require(std::popcount(set_of(output)) == output.size(),
              "a subscript cannot be repeated in the output");
  }

  /// Each step takes the pair that costs the fewest multiplications.
  constexpr void order_steps(auto& s) {
    Vector<int> waiting;
    for (int i = 0; i < s.arity(); ++i) waiting.push(i);
    while (waiting.size() > 1) {
      Step best{none, none, 0};
      double least = 0;
      for (const int first : waiting) {
        for (const int second : waiting) {
          if (first >= second) continue;
          const LabelSet both = varying_[first] | varying_[second];
          const LabelSet kept = both & needed_beyond(s, first, second);
          if (std::popcount(kept) > max_rank) continue;
          const double cost = largest_volume(both);
          if (best.first != none && cost >= least) continue;
          best = {first, second, kept};
          least = cost;
        }
      }
      if (!s.require(best.first != none, "a partial product would have more than 6 axes")) return;
      steps.push(best);
      varying_[best.first] = best.kept;
      varying_[best.second] = 0;
      Vector<int> rest;
      for (const int operand : waiting) {
        if (operand != best.second) rest.push(operand);
      }
      waiting = rest;
    }
  }

  constexpr LabelSet needed_beyond(const auto& s, int first, int second) const {
    LabelSet needed = set_of(output);
    for (int i = 0; i < s.arity(); ++i) needed |= i == first || i == second ? 0 : varying_[i];
    return needed;
  }

  constexpr double largest_volume(auto labels) const {
    double volume = 1;
    for (; labels != 0; labels &= labels - 1) {
      volume *= double(lengths[std::countr_zero(labels)].largest());
    }
    return volume;
  }

  int uses_[label_count]{};
  Vector<LabelSet> varying_;  // for each operand, the labels of its axes whose length is not 1
};

}  // namespace TENON_NAMESPACE::detail::ops
