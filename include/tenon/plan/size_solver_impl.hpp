#pragma once

#include <bit>
#include <utility>

#include <tenon/plan/size_solver.hpp>

namespace TENON_NAMESPACE::detail {

TENON_SETUP TENON_IMPL SizeSolver::SizeSolver(ListView<SizeRule> rules, ListView<SizeCheck> checks,
                                              Vector<Subject> subjects, std::string_view noun)
    : rules_(rules),
      checks_(checks),
      subjects_(std::move(subjects)),
      noun_(noun),
      values_(rules.size(), 0),
      origins_(rules.size(), none) {}

TENON_SETUP TENON_IMPL SizeSolver::SizeSolver(const Schedule& schedule)
    : SizeSolver(schedule.size_rules, schedule.size_checks, {}) {
  for (int id = 0; id < schedule.buffers.size(); ++id) {
    if (schedule.buffers[id].storage != Storage::input) continue;
    subjects_.push({schedule.name(id), &schedule.type(id)});
  }
}

TENON_SETUP TENON_IMPL Sizes SizeSolver::solve(ListView<Argument> arguments,
                                               ListView<GivenSize> given) {
  if (!learn(arguments, given)) take_bounds(unknown_);
  check(arguments);
  return sizes();
}

TENON_SETUP TENON_IMPL bool SizeSolver::learn(ListView<Argument> arguments,
                                              ListView<GivenSize> given) {
  unknown_ = 0;
  for (int slot = 0; slot < rules_.size(); ++slot) {
    unknown_ |= rules_[slot].uses;
    origins_[slot] = none;
  }
  for (const auto& [name, value] : given) {
    const int slot = slot_of_size(rules_, name);
    if (slot == none) fail<DataError>(concatenate("the plan has no size '", name, "'"));
    const SizeRule& size = rules_[slot];
    if ((size.uses & unknown_) == 0) {
      fail<DataError>(concatenate("size '", name, "' is given twice"));
    }
    if (value < 0 || value > size.extent.bound) {
      fail<DataError>(concatenate("size '", name, "' is from 0 to ", size.extent.bound,
                                  ", but was given ", value));
    }
    choose(slot, value, none);
  }
  // A length such as `past + fresh` may have to wait for a later argument.
  for (SizeSet before = 0; unknown_ != 0 && unknown_ != before;) {
    before = unknown_;
    for (int i = 0; i < subjects_.size(); ++i) learn_from(arguments[i], i);
  }
  return unknown_ == 0;
}

TENON_SETUP TENON_IMPL void SizeSolver::take_bounds(SizeSet sizes) {
  for (int slot = 0; slot < rules_.size(); ++slot) {
    if ((rules_[slot].uses & sizes) != 0) values_[slot] = rules_[slot].extent.bound;
  }
  evaluate();
}

TENON_IMPL Sizes SizeSolver::set(std::string_view name, Index value) {
  for (int slot = 0; slot < rules_.size(); ++slot) {
    if (name.empty() || slot == slot_of_size(rules_, name)) values_[slot] = value;
  }
  evaluate();
  return sizes();
}

TENON_SETUP TENON_IMPL void SizeSolver::reject(const Argument& argument, const SizedType& type,
                                               std::string_view subject, int own) const {
  const SizeSet sizes = uses(type.shape);
  reject_argument(argument, subject, declared_type(type, rules_.begin()),
                  sizes == 0 ? Text() : concatenate(" with ", describe(sizes, own)));
}

TENON_SETUP TENON_IMPL SizeSet SizeSolver::uses(const SizedShape& shape) const {
  SizeSet all = 0;
  for (const Size& length : shape) all |= uses(length);
  return all;
}

TENON_SETUP TENON_IMPL Text SizeSolver::subject(int i) const {
  return concatenate(noun_, " '", subjects_[i].name, "'");
}

/// As in "batch = 2 (from input 'x'), seq = 5". A size from the subject `own` goes without saying.
TENON_SETUP TENON_IMPL Text SizeSolver::describe(SizeSet sizes, int own) const {
  Text text;
  for (int slot = 0; slot < rules_.size(); ++slot) {
    if (rules_[slot].kind != SizeRule::chosen || (rules_[slot].uses & sizes) == 0) continue;
    text << (text.empty() ? "" : ", ") << title_of(rules_[slot]) << " = " << values_[slot];
    if ((rules_[slot].uses & unknown_) != 0) text << " (its bound, since nothing settles it)";
    const int origin = origins_[slot];
    if (origin != none && origin != own) text << " (from " << subject(origin) << ")";
  }
  return text;
}

TENON_SETUP TENON_IMPL void SizeSolver::evaluate() {
  for (int slot = 0; slot < rules_.size(); ++slot) {
    if (rules_[slot].kind != SizeRule::chosen) values_[slot] = rules_[slot].at(sizes());
  }
}

TENON_SETUP TENON_IMPL void SizeSolver::choose(int slot, Index value, int origin) {
  values_[slot] = value;
  origins_[slot] = origin;
  unknown_ &= ~rules_[slot].uses;
  evaluate();
}

/// Memory with no shape settles only a last unknown axis, since 4 x 16 elements would pass for 8
/// x 8.
TENON_SETUP TENON_IMPL void SizeSolver::learn_from(const Argument& argument, int i) {
  const SizedShape& shape = subjects_[i].type->shape;
  int open = none;
  Index rest = argument.size;
  for (int axis = 0; axis < shape.rank; ++axis) {
    if ((uses(shape[axis]) & unknown_) == 0) {
      const Index length = shape[axis].at(sizes());
      rest = length > 0 && rest >= 0 ? rest / length : -1;
    } else if (argument.rank == shape.rank) {
      learn_length(shape[axis], argument.shape[axis], argument, i);
    } else {
      if (open != none) return;
      open = axis;
    }
  }
  if (open != none && rest >= 0) learn_length(shape[open], rest, argument, i);
}

/// If one size in `length` is unknown, finds the least value that makes it reach `value`. The
/// size stays unknown if another might do as well, as for `h / 2` or `h - 2 * (h / 2)`.
TENON_SETUP TENON_IMPL void SizeSolver::learn_length(const Size& length, Index value,
                                                     const Argument& argument, int i) {
  const SizeSet sought = uses(length) & unknown_;
  if (!std::has_single_bit(sought) || !rules_[length.slot].never_falls) return;
  int slot = 0;
  while (rules_[slot].uses != sought) ++slot;
  const SizeRule& size = rules_[slot];
  const Index bound = size.extent.bound;
  if (slot == length.slot) {
    const Index found = value < length.fixed ? 0 : (value - length.fixed) / length.scale;
    if (found <= bound || slot == unbounded_) {
      choose(slot, found, i);
      return;
    }
    reject_argument(argument, subject(i), declared_type(*subjects_[i].type, rules_.begin()),
                    size.extent.id == 0
                        ? concatenate(" and cannot take more than ", bound, " rows")
                        : concatenate(" and ", title_of(size), " cannot be more than ", bound));
  }
  const auto length_at = [&](Index guess) {
    values_[slot] = guess;
    evaluate();
    return length.at(sizes());
  };
  Index low = 0;
  for (Index high = bound; low < high;) {
    const Index middle = low + (high - low) / 2;
    length_at(middle) < value ? low = middle + 1 : high = middle;
  }
  if (low == bound || length_at(low + 1) != value) choose(slot, low, i);
}

TENON_SETUP TENON_IMPL void SizeSolver::check(ListView<Argument> arguments) const {
  SizeSet unsettled = 0;  // the size with no name is then at its bound
  for (const SizeRule& size : rules_) {
    if (size.kind == SizeRule::chosen && size.extent.id != 0) unsettled |= size.uses & unknown_;
  }
  for (int i = 0; i < subjects_.size(); ++i) {
    const Argument& argument = arguments[i];
    const SizedType& type = *subjects_[i].type;
    if (argument.rank == flat && (uses(type.shape) & unknown_) != 0 && needs_shape(type.shape)) {
      reject_shapeless(argument, subject(i), declared_type(type, rules_.begin()));
    }
    const bool is_open = (uses(type.shape) & unsettled) != 0 &&
                         (argument.rank == flat || argument.rank == type.shape.rank);
    if (!is_open && !Fit(type.element, type.shape.at(sizes())).takes(argument)) {
      reject(argument, type, subject(i), i);
    }
  }
  for (int slot = 0; slot < rules_.size(); ++slot) {
    const SizeRule& size = rules_[slot];
    if (size.kind != SizeRule::chosen) continue;
    if ((size.uses & unsettled) != 0) {
      fail<DataError>(concatenate("no ", noun_, " settles the size '", title_of(size),
                                  "'; give it to the call as a number"));
    }
    if (values_[slot] >= size.least) continue;
    Text text = origins_[slot] == none ? Text() : subject(origins_[slot]);
    if (!text.empty()) text << (size.extent.id == 0 ? " has too few rows: " : " is too short: ");
    fail<DataError>(text << title_of(size) << " is " << values_[slot]
                         << ", and this plan needs at least " << size.least);
  }
  for (const SizeCheck& condition : checks_) {
    const Index left = condition.left.at(sizes());
    const Index right = condition.right.at(sizes());
    if (condition.is_equality ? left == right : left >= right) continue;
    Text text = concatenate(condition.op, condition.op.empty() ? "" : ": ", condition.rule, "; ");
    text << extent_of(condition.left, rules_.begin()) << " is " << left << ", but must be "
         << (condition.is_equality ? "" : "at least ")
         << extent_of(condition.right, rules_.begin());
    if (!condition.right.is_static()) text << ", which is " << right;
    fail<DataError>(text << ", with "
                         << describe(uses(condition.left) | uses(condition.right), none));
  }
}

}  // namespace TENON_NAMESPACE::detail
