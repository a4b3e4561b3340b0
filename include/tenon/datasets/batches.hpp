#pragma once

#include <tenon/core/error.hpp>
#include <tenon/datasets/row_source.hpp>
#include <tenon/datasets/split_mix.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <numeric>
#include <span>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

namespace TENON_NAMESPACE::detail {

/// Walks the batches that `(owner->*Fetch)(index)` makes.
template <class Owner, auto Fetch>
class BatchIterator {
 public:
  using iterator_concept = std::input_iterator_tag;
  using value_type = std::invoke_result_t<decltype(Fetch), Owner&, std::size_t>;
  using difference_type = std::ptrdiff_t;

  BatchIterator() = default;
  BatchIterator(Owner& owner, std::size_t index) : owner_(&owner), index_(index) {}

  value_type operator*() const { return (owner_->*Fetch)(index_); }

  BatchIterator& operator++() {
    ++index_;
    return *this;
  }
  BatchIterator operator++(int) { return {*owner_, index_++}; }

  bool operator==(const BatchIterator&) const = default;

 private:
  Owner* owner_ = nullptr;
  std::size_t index_ = 0;
};

/// One pass over the batches. Held is a reference, or the owner itself if that was a temporary.
template <class Held, auto Fetch>
struct BatchRange {
  using Iterator = BatchIterator<std::remove_reference_t<Held>, Fetch>;

  Iterator begin() { return {owner, first}; }
  Iterator end() { return {owner, first + size()}; }
  std::size_t size() const { return owner.size(); }

  Held owner;
  std::size_t first;  // the index of its first batch
};

}  // namespace TENON_NAMESPACE::detail

namespace TENON_NAMESPACE::datasets {

/// Cuts tensors with equally many rows into batches, the last of which may be short.
///
///     Batches batches{128, seed, images, labels};
///     for (auto [x, y] : batches.shuffled()) train(image = x, label = y);  // one epoch
///     for (auto [x, y] : batches) predict(image = x);                      // in order
///
/// A batch is a tuple of read-only, dense, row-major xtensor adaptors, valid until the next batch
/// is taken. Only the constructor allocates.
///
/// A named row-major container is borrowed, and must outlive the Batches. A temporary is kept, and
/// a view, a lazy expression or another layout is evaluated once and kept.
template <class... Tensors>
  requires(sizeof...(Tensors) > 0 && (xt::is_xexpression<Tensors>::value && ...))
class Batches {
 public:
  /// Throws DataError if batch_size is 0, or the tensors differ in their number of rows.
  Batches(std::size_t batch_size, std::uint64_t seed, Tensors&&... tensors)
      : batch_size_(batch_size),
        random_(seed),
        sources_(detail::RowSource<Tensors>(std::forward<Tensors>(tensors), batch_size)...),
        order_(std::get<0>(sources_).rows()) {
    if (batch_size == 0) detail::fail<DataError>("Batches: the batch size must be at least 1");
    std::apply([&](const auto&... source) { (require_rows(source.rows()), ...); }, sources_);
    std::iota(order_.begin(), order_.end(), std::size_t{0});
  }

  /// From now on each batch is the share of `rank`, one of `ranks` even parts that differ by a row
  /// at most. All ranks need the same seed. They then have equally many batches, which may be
  /// empty, and meet each row once between them. Throws DataError if there is no such rank.
  Batches& shard(int rank, int ranks) & {
    if (rank < 0 || rank >= ranks) {
      detail::fail<DataError>("Batches: there is no rank " + std::to_string(rank) + " among " +
                              std::to_string(ranks));
    }
    rank_ = std::size_t(rank);
    ranks_ = std::size_t(ranks);
    return *this;
  }

  /// The number of rows in each tensor.
  std::size_t rows() const { return order_.size(); }

  /// The most rows in a batch, over all ranks.
  std::size_t batch_size() const { return batch_size_; }

  /// The number of batches in one pass.
  std::size_t size() const { return rows() == 0 ? 0 : (rows() - 1) / batch_size_ + 1; }

  /// The batches in the order of the rows. They point into the tensors: nothing is copied.
  auto begin() const { return detail::BatchIterator<const Batches, &Batches::slice>{*this, 0}; }

  /// The end of the batches in the order of the rows.
  auto end() const { return decltype(begin()){*this, size()}; }

  /// One pass in a new random order, which depends only on the seed, the number of rows and the
  /// number of earlier calls. It ends any shuffled pass in progress, whose next batch is a
  /// DataError.
  auto shuffled() & {
    const std::size_t first = start_pass();
    return detail::BatchRange<Batches&, &Batches::gather>{*this, first};
  }

  /// One pass in a new random order, as a range that owns the Batches.
  auto shuffled() && {
    const std::size_t first = start_pass();
    return detail::BatchRange<Batches, &Batches::gather>{std::move(*this), first};
  }

 private:
  using Batch = std::tuple<typename detail::RowSource<Tensors>::Block...>;

  void require_rows(std::size_t found) const {
    if (found == rows()) return;
    detail::fail<DataError>("Batches: the first tensor has " + std::to_string(rows()) +
                            " rows, but another has " + std::to_string(found));
  }

  /// The first row of this rank's share of a batch, and their number.
  std::pair<std::size_t, std::size_t> share_of(std::size_t batch) const {
    const std::size_t first = batch * batch_size_;
    const std::size_t count = std::min(batch_size_, rows() - first);
    const std::size_t longer = count % ranks_;  // shares, which come first
    return {first + count / ranks_ * rank_ + std::min(rank_, longer),
            count / ranks_ + (rank_ < longer ? 1 : 0)};
  }

  Batch slice(std::size_t index) const {
    const auto share = share_of(index);
    return std::apply(
        [&](const auto&... source) { return Batch(source.slice(share.first, share.second)...); },
        sources_);
  }

  /// Shuffled batches are numbered on from pass to pass, so that an index tells its pass.
  std::size_t start_pass() {
    random_.shuffle(order_);
    return pass_start_ += size();
  }

  Batch gather(std::size_t index) {
    if (index - pass_start_ >= size()) {
      detail::fail<DataError>(
          "Batches: this shuffled pass has ended, since shuffled() was called again; give each "
          "of two passes at once a Batches of its own");
    }
    const auto [first, count] = share_of(index - pass_start_);
    const auto listed = std::span(order_).subspan(first, count);
    return std::apply([&](auto&... source) { return Batch(source.gather(listed)...); }, sources_);
  }

  std::size_t batch_size_;
  detail::SplitMix random_;
  std::tuple<detail::RowSource<Tensors>...> sources_;
  std::vector<std::size_t> order_;
  std::size_t pass_start_ = 0;
  std::size_t rank_ = 0;
  std::size_t ranks_ = 1;
};

template <class... Tensors>
Batches(std::size_t, std::uint64_t, Tensors&&...) -> Batches<Tensors...>;

}  // namespace TENON_NAMESPACE::datasets
