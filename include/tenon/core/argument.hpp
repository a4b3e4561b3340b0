#pragma once

#include <cstddef>
#include <iterator>
#include <span>
#include <string_view>
#include <type_traits>

#include <tenon/core/element.hpp>
#include <tenon/core/error.hpp>
#include <tenon/core/shape.hpp>
#include <tenon/core/size.hpp>

// The caller's memory: an xtensor container, view or adaptor, a TensorView, a span, vector or
// array.
namespace TENON_NAMESPACE::detail {

template <class Source>
using ElementIn = std::remove_cvref_t<decltype(*std::data(std::declval<Source&>()))>;

template <class Source>
concept HostTensor =
    requires(Source& source) { std::size(source); } && TensorElement<ElementIn<Source>>;

/// Memory that can be written, and that outlives the expression naming it.
template <class Target>
concept WritableTensor =
    HostTensor<Target> &&
    !std::is_const_v<std::remove_reference_t<decltype(*std::data(std::declval<Target&>()))>> &&
    (std::is_lvalue_reference_v<Target> || std::ranges::enable_borrowed_range<Target> ||
     requires(Target& view) { view.expression(); });

/// Memory on an accelerator, which only its plans can take.
template <class Source>
concept DeviceTensor = requires(const Source& source) { source.device_data(); };

inline constexpr int flat = -1;

struct Argument {
  const void* data;
  ElementType element;
  Index size;
  int rank;  // or flat, for memory that has no shape
  Index shape[max_rank];
  bool is_dense;  // and row-major
  bool is_on_device;
};

// These build an Argument in its final place. Copying a fresh one stalls the processor for longer
// than all the rest of a small call takes.

template <DeviceTensor Source>
TENON_INLINE Argument argument_of(const Source& source) {
  Argument argument{source.device_data(),
                    element_type_of<typename Source::value_type>,
                    Index(source.size()),
                    flat,
                    {},
                    true,
                    true};
  if constexpr (requires { source.shape(); }) {
    const auto& shape = source.shape();
    if (!shape.empty()) argument.rank = int(shape.size());
    for (int axis = 0; axis < argument.rank; ++axis) {
      argument.shape[axis] = Index(shape[std::size_t(axis)]);
    }
  }
  return argument;
}

template <TensorElement Source>
TENON_INLINE Argument argument_of(const Source& source) {
  return {&source, element_type_of<Source>, 1, flat, {}, true, false};
}

template <class Source>
  requires HostTensor<const Source>
TENON_INLINE Argument argument_of(const Source& source) {
  const auto* data = std::data(source);
  if constexpr (requires { source.data_offset(); }) data += source.data_offset();
  Argument argument{
      data, element_type_of<ElementIn<Source>>, Index(std::size(source)), flat, {}, true, false};
  if constexpr (requires { source.shape(); }) {
    const auto& shape = source.shape();
    argument.rank = int(shape.size());
    Index dense_stride = 1;
    for (std::size_t axis = shape.size(); axis-- > 0;) {
      const auto length = Index(shape[axis]);
      if (axis < max_rank) argument.shape[axis] = length;
      if constexpr (requires { source.strides(); }) {
        const bool matters = length > 1 && argument.size > 0;
        if (matters && Index(source.strides()[axis]) != dense_stride) argument.is_dense = false;
      }
      dense_stride *= length;
    }
  }
  return argument;
}

/// Whether the number of elements leaves the lengths of a shape ambiguous.
constexpr bool needs_shape(const SizedShape& shape) {
  const AxisSet axes = shape.run_time_axes();
  return (axes & (axes - 1)) != 0;
}

/// What a tensor type asks of an argument in one call.
class Fit {
 public:
  Fit() = default;

  constexpr Fit(ElementType element, const Dims& dims)
      : element_(element), size_(dims.volume()), dims_(dims) {}

  constexpr const Dims& dims() const { return dims_; }
  constexpr Index bytes() const { return size_ * bytes_of(element_); }

  /// From now on it takes no flat memory.
  void require_shape() { other_rank_ = dims_.rank; }

  TENON_INLINE bool takes(const Argument& argument) const {
    bool same = argument.is_dense && argument.element == element_ && argument.size == size_ &&
                (argument.rank == other_rank_ || argument.rank == dims_.rank);
    for (int axis = 0; same && axis < argument.rank; ++axis) {
      same = argument.shape[axis] == dims_[axis];
    }
    return same;
  }

 private:
  ElementType element_{};
  int other_rank_ = flat;  // that it also takes
  Index size_ = 0;
  Dims dims_{};
};

/// Throws a DataError that says how `argument` differs from the `type` of `subject`. `sizes`
/// follows the type in the message.
[[noreturn]] TENON_SETUP inline void reject_argument(const Argument& argument,
                                                     std::string_view subject,
                                                     const TensorInfo& type,
                                                     std::string_view sizes = {}) {
  Text text = concatenate(subject, " is ", type, sizes);
  text << ", but was given ";
  if (argument.rank == flat) {
    text << argument.size << " elements of " << name_of(argument.element);
  } else {
    text << name_of(argument.element) << "[";
    for (int axis = 0; axis < argument.rank && axis < max_rank; ++axis) {
      text << (axis == 0 ? "" : ", ") << argument.shape[axis];
    }
    text << (argument.rank > max_rank ? ", ...]" : "]");
  }
  if (!argument.is_dense) text << " with strides that are not dense and row-major";
  fail<DataError>(text);
}

/// Throws the DataError for flat memory whose type `needs_shape`, when no other settles its sizes.
[[noreturn]] TENON_SETUP inline void reject_shapeless(const Argument& argument,
                                                      std::string_view subject,
                                                      const TensorInfo& type) {
  fail<DataError>(concatenate(subject, " is ", type, ", so ", argument.size,
                              " elements with no shape are ambiguous; give them a shape, as in "
                              "TensorView<T>(elements, {rows, columns})"));
}

}  // namespace TENON_NAMESPACE::detail
