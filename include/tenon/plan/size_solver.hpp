#pragma once

#include <string_view>

#include <tenon/core/argument.hpp>
#include <tenon/core/size.hpp>
#include <tenon/core/vector.hpp>
#include <tenon/ir/schedule.hpp>
#include <tenon/ir/size_table.hpp>

namespace TENON_NAMESPACE::detail {

/// A size that a call is given as a number.
struct GivenSize {
  std::string_view name;
  Index value;
};

/// What messages call a size.
constexpr std::string_view title_of(const SizeRule& size) {
  return size.extent.id == 0 ? "n" : size.extent.size_name();
}

/// Finds the sizes of a call from the shapes of its arguments. It allocates only when it is made.
class SizeSolver {
 public:
  struct Subject {
    std::string_view name;
    const SizedType* type;
  };

  /// `noun` says in messages what the subjects are. All that it is given must outlive it.
  TENON_LIGHT SizeSolver(ListView<SizeRule> rules, ListView<SizeCheck> checks,
                         Vector<Subject> subjects, std::string_view noun = "input");

  /// For the inputs of a schedule, in the order of their buffers.
  TENON_LIGHT explicit SizeSolver(const Schedule& schedule);

  /// Settles the sizes, given an argument for each subject. Throws DataError if they do not fit.
  Sizes solve(ListView<Argument> arguments, ListView<GivenSize> given = {});

  /// The first half of that. Returns whether every size is settled.
  bool learn(ListView<Argument> arguments, ListView<GivenSize> given = {});

  /// Sets a size, or all of them for an empty name, with no check. What follows from it changes
  /// too.
  Sizes set(std::string_view name, Index value);

  /// Sets every size to its bound.
  Sizes set_to_bounds() {
    take_bounds(~SizeSet{0});
    return sizes();
  }

  /// Lets a size pass its bound, for a caller that cuts its arguments into parts.
  void lift_bound(std::string_view name) { unbounded_ = slot_of_size(rules_, name); }

  /// Those of the latest call.
  Sizes sizes() const { return {values_.begin()}; }

  /// Throws the DataError for an argument that does not have this type at these sizes.
  [[noreturn]] void reject(const Argument& argument, const SizedType& type,
                           std::string_view subject, int own = none) const;

 private:
  SizeSet uses(const Size& size) const { return size.is_static() ? 0 : rules_[size.slot].uses; }
  SizeSet uses(const SizedShape& shape) const;
  Text subject(int i) const;
  Text describe(SizeSet sizes, int own) const;

  void evaluate();
  void take_bounds(SizeSet sizes);
  void choose(int slot, Index value, int origin);
  void learn_from(const Argument& argument, int i);
  void learn_length(const Size& length, Index value, const Argument& argument, int i);
  void check(ListView<Argument> arguments) const;

  ListView<SizeRule> rules_;
  ListView<SizeCheck> checks_;
  Vector<Subject> subjects_;
  std::string_view noun_;
  Vector<Index> values_;  // by slot
  Vector<int> origins_;   // likewise: the subject that settled it, or none
  SizeSet unknown_ = 0;
  int unbounded_ = none;
};

}  // namespace TENON_NAMESPACE::detail
