#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <vector>

#include <tenon/import/mxnet/options.hpp>

namespace TENON_NAMESPACE::detail::importing::mx {

/// What is known of a shape so far. It only gains facts, and drops one that contradicts those it
/// has: the rule that translates the op reports the mismatch.
class PartialShape {
 public:
  PartialShape() = default;
  explicit PartialShape(const Extents& dims) : axes_(dims.begin(), dims.end()), has_rank_(true) {}

  std::optional<Index> rank() const { return has_rank_ ? std::optional(size()) : std::nullopt; }

  /// The rank or, while that is unknown, the number of leading axes that anything is known of.
  Index size() const { return Index(axes_.size()); }

  std::optional<Extent> operator[](Index axis) const {
    return axis >= 0 && axis < size() ? axes_[std::size_t(axis)] : std::nullopt;
  }

  /// The whole shape, once it is known.
  std::optional<Extents> dims() const {
    if (!has_rank_) return std::nullopt;
    Extents all;
    for (const std::optional<Extent>& length : axes_) {
      if (!length) return std::nullopt;
      all.push_back(*length);
    }
    return all;
  }

  /// `axis` counted from the first. One that counts from the last needs the rank.
  std::optional<Index> wrapped(Index axis) const {
    if (axis >= 0) return axis;
    return has_rank_ ? std::optional(axis + size()) : std::nullopt;
  }

  void learn_rank(Index rank) {
    if (has_rank_ || rank < size()) return;
    axes_.resize(std::size_t(rank));
    has_rank_ = true;
  }

  void learn(Index axis, const std::optional<Extent>& length) {
    if (!length || axis < 0 || axis >= (has_rank_ ? size() : Index{max_rank})) return;
    axes_.resize(std::max(axes_.size(), std::size_t(axis) + 1));
    if (!(*this)[axis]) axes_[std::size_t(axis)] = length;
  }

  void learn(const PartialShape& other) {
    if (other.has_rank_) {
      learn_rank(other.size());
      if (rank() != other.rank()) return;
    }
    for (Index axis = 0; axis < other.size(); ++axis) learn(axis, other[axis]);
  }

  friend bool operator==(const PartialShape&, const PartialShape&) = default;

 private:
  std::vector<std::optional<Extent>> axes_;
  bool has_rank_ = false;
};

/// States that axis `i` of `a` and axis `j` of `b` have one length.
inline void equate(PartialShape& a, Index i, PartialShape& b, Index j) {
  a.learn(i, b[j]);
  b.learn(j, a[i]);
}

/// States that `b` has `more` axes than `a`.
inline void equate_ranks(PartialShape& a, PartialShape& b, Index more = 0) {
  if (a.rank()) b.learn_rank(*a.rank() + more);
  if (b.rank()) a.learn_rank(*b.rank() - more);
}

}  // namespace TENON_NAMESPACE::detail::importing::mx
