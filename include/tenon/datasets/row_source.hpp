#pragma once

#include <tenon/core/config.hpp>
#include <tenon/core/error.hpp>
#include <tenon/plan/xtensor.hpp>

#include <xtensor/containers/xarray.hpp>
#include <xtensor/containers/xtensor.hpp>

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <type_traits>
#include <utility>

namespace TENON_NAMESPACE::detail {

/// Hands out rows of one tensor as dense blocks. Source is a forwarded type: a reference to a
/// row-major container is borrowed, and anything else is moved or evaluated into one kept here.
template <class Source>
class RowSource {
  using Expression = std::remove_cvref_t<Source>;
  using Element = std::remove_const_t<typename Expression::value_type>;
  using Dense = DenseXtensor<Element, xt::static_dimension<typename Expression::shape_type>::value>;

  static constexpr bool borrowed = std::is_lvalue_reference_v<Source> &&
                                   std::derived_from<Expression, xt::xcontainer<Expression>> &&
                                   Expression::static_layout == xt::layout_type::row_major;
  using Tensor = std::conditional_t<borrowed, Expression, typename Dense::Owner>;

 public:
  using Block = typename Dense::Adaptor;

  RowSource(Source&& source, std::size_t max_gathered_rows)
      : held_(std::forward<Source>(source)),
        shape_(xtl::make_sequence<typename Dense::Shape>(tensor().dimension())) {
    if (shape_.empty()) fail<DataError>("Batches: a tensor of rank 0 has no rows");
    std::ranges::copy(tensor().shape(), shape_.begin());
    row_size_ = rows() == 0 ? 0 : tensor().size() / rows();
    gathered_.resize(std::min(max_gathered_rows, rows()) * row_size_);
  }

  std::size_t rows() const { return shape_[0]; }

  /// Consecutive rows, in place.
  Block slice(std::size_t first, std::size_t count) const {
    return block(elements() + first * row_size_, count);
  }

  /// The listed rows, copied to a buffer that the next gather overwrites.
  Block gather(std::span<const std::size_t> listed) {
    const Element* const from = elements();
    Element* to = gathered_.data();
    for (const std::size_t row : listed) to = std::copy_n(from + row * row_size_, row_size_, to);
    return block(gathered_.data(), listed.size());
  }

 private:
  const Tensor& tensor() const { return held_; }

  const Element* elements() const {
    if (!std::ranges::equal(tensor().shape(), shape_)) {
      fail<DataError>("Batches: a tensor has changed its shape since it was given");
    }
    return tensor().data();
  }

  Block block(const Element* first, std::size_t count) const {
    auto shape = shape_;
    shape[0] = count;
    return Block(typename Block::storage_type(first, count * row_size_), shape);
  }

  std::conditional_t<borrowed, std::reference_wrapper<const Tensor>, Tensor> held_;
  typename Dense::Shape shape_;
  std::size_t row_size_ = 0;
  xt::uvector<Element> gathered_;
};

}  // namespace TENON_NAMESPACE::detail
