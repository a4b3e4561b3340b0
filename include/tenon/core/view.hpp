#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <initializer_list>
#include <iosfwd>
#include <span>
#include <utility>
#include <vector>

#include <tenon/core/element.hpp>
#include <tenon/core/error.hpp>
#include <tenon/core/shape.hpp>
#include <tenon/core/text.hpp>

namespace TENON_NAMESPACE {

/// The rank of a TensorView whose rank is known only at run time.
inline constexpr std::size_t dynamic_rank = std::dynamic_extent;

/// A read-only, dense, row-major tensor that somebody else owns.
template <TensorElement T, std::size_t Rank = dynamic_rank>
class TensorView {
 public:
  using value_type = T;

  /// No elements.
  TensorView() : data_(nullptr), rank_(Rank == dynamic_rank ? 1 : Rank), size_(0) {}

  /// Gives a shape to the caller's memory, which must have that many elements.
  TensorView(std::span<const T> elements, std::initializer_list<std::size_t> shape)
      : data_(elements.data()), rank_(shape.size()), size_(elements.size()) {
    if (rank_ > shape_.size() || rank_ != rank()) {
      detail::fail<DataError>(detail::concatenate("a shape of ", rank_, " axes for a view of ",
                                                  Rank == dynamic_rank ? "at most " : "",
                                                  shape_.size()));
    }
    double volume = 1;  // which cannot wrap around
    for (std::size_t axis = 0; axis < rank(); ++axis) {
      shape_[axis] = shape.begin()[axis];
      volume *= double(shape_[axis]);
    }
    if (volume != double(size_)) {
      detail::fail<DataError>(
          detail::concatenate("a view's shape does not match its ", size_, " elements"));
    }
  }

  /// Views `data` as a tensor with these lengths.
  TensorView(const T* data, const std::same_as<detail::Dims> auto& dims)
      : data_(data), rank_(std::size_t(dims.rank)) {
    for (std::size_t axis = 0; axis < rank(); ++axis) {
      shape_[axis] = std::size_t(dims[int(axis)]);
      size_ *= shape_[axis];
    }
  }

  /// The elements, in row-major order.
  const T* data() const { return data_; }

  /// The number of elements.
  std::size_t size() const { return size_; }

  /// Whether it has no elements.
  bool empty() const { return size_ == 0; }

  /// The number of axes.
  std::size_t rank() const { return Rank == dynamic_rank ? rank_ : Rank; }

  /// The first element.
  const T* begin() const { return data_; }

  /// One past the last element.
  const T* end() const { return data_ + size_; }

  /// A std::array by value, or for a dynamic rank a container like one.
  auto shape() const {
    if constexpr (Rank == dynamic_rank) {
      return Lengths{shape_, rank_};
    } else {
      return shape_;
    }
  }

  /// The length of one axis. A negative one counts from the end. Throws DataError if there is none.
  std::size_t shape(std::integral auto axis) const {
    const std::size_t at = std::size_t(axis) + (std::cmp_less(axis, 0) ? rank() : 0);
    if (at >= rank()) {
      detail::fail<DataError>(
          detail::concatenate("a view of rank ", rank(), " has no axis ", axis));
    }
    return shape_[at];
  }

  /// A copy of the elements, in row-major order.
  std::vector<T> to_vector() const { return std::vector<T>(begin(), end()); }

  /// The element at one index per axis. Throws DataError if there is none.
  template <std::integral... Indices>
    requires(Rank == dynamic_rank || sizeof...(Indices) == Rank)
  const T& operator()(Indices... indices) const {
    if (sizeof...(Indices) != rank()) {
      detail::fail<DataError>(
          detail::concatenate(sizeof...(Indices), " indices into a view of rank ", rank()));
    }
    if constexpr (sizeof...(Indices) == 0) require_one_element();
    std::size_t offset = 0;
    [[maybe_unused]] std::size_t axis = 0;
    ((offset = offset * shape_[axis] + checked(indices, axis), ++axis), ...);
    return data_[offset];
  }

  /// The element at this place in row-major order. Throws DataError if there is none.
  const T& operator[](std::integral auto index) const {
    if (std::size_t(index) >= size_) {
      detail::fail<DataError>(detail::concatenate(
          "index ", index, " is out of range for a view of ", size_, " elements"));
    }
    return data_[index];
  }

  /// The only element. Throws DataError if there are more or none.
  T item() const {
    require_one_element();
    return *data_;
  }

  /// Writes all the elements in nested brackets, as in `[[1, 2], [3, 4]]`.
  template <class Traits>
  friend std::basic_ostream<char, Traits>& operator<<(std::basic_ostream<char, Traits>& out,
                                                      const TensorView& view) {
    const T* next = view.data_;
    view.print(out, 0, next);
    return out;
  }

 private:
  using Storage = std::array<std::size_t, Rank == dynamic_rank ? detail::max_rank : Rank>;

  struct Lengths {
    Storage lengths;
    std::size_t count;

    std::size_t size() const { return count; }
    std::size_t operator[](std::size_t axis) const { return lengths[axis]; }
    const std::size_t* begin() const { return lengths.data(); }
    const std::size_t* end() const { return lengths.data() + count; }
  };

  void print(auto& out, std::size_t axis, const T*& next) const {
    if (axis == rank()) {
      if (next != end()) out << +*next++;
      return;
    }
    out << '[';
    for (std::size_t i = 0; i < shape_[axis]; ++i) {
      if (i > 0) out << ", ";
      print(out, axis + 1, next);
    }
    out << ']';
  }

  void require_one_element() const {
    if (size_ != 1) {
      detail::fail<DataError>(detail::concatenate("item() of a view with ", size_, " elements"));
    }
  }

  std::size_t checked(std::integral auto index, std::size_t axis) const {
    if (std::size_t(index) >= shape_[axis]) {
      detail::fail<DataError>(detail::concatenate("index ", index, " is out of range for axis ",
                                                  axis, " of length ", shape_[axis]));
    }
    return std::size_t(index);
  }

  const T* data_;
  std::size_t rank_;
  std::size_t size_ = 1;
  Storage shape_{};
};

}  // namespace TENON_NAMESPACE

/// The elements outlive the view, so a temporary one converts to a span.
template <class T, std::size_t Rank>
inline constexpr bool std::ranges::enable_borrowed_range<tenon::TensorView<T, Rank>> = true;
