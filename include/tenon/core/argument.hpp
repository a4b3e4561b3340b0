#pragma once

#include <cstddef>
#include <iterator>
#include <span>
#include <string_view>
#include <type_traits>

#include <tenon/core/element.hpp>
#include <tenon/core/error.hpp>
#include <tenon/core/shape.hpp>

// The caller's memory: an xtensor container, view or adaptor, a TensorView, a span, vector or
// array.
namespace tenon::detail {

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

/// Whether `argument` is flat memory for a shape that has n on several axes. It must not settle n,
/// since 4 x 16 elements would pass for 8 x 8.
inline bool needs_shape(const Argument& argument, const Shape& shape) {
  return argument.rank == flat && shape.volume().degree > 1;
}

/// The n, of any size, at which `shape` would suit `argument`, or `none` if `argument` does not
/// settle it. The caller still has to check the fit.
inline Index implied_size(const Argument& argument, const Shape& shape) {
  TENON_UNROLL(1)
  for (int axis = 0; axis < shape.rank; ++axis) {
    const Extent& extent = shape[axis];
    if (extent.is_static() || argument.rank != shape.rank) continue;
    return argument.shape[axis] < extent.fixed
               ? 0
               : (argument.shape[axis] - extent.fixed) / extent.scale;
  }
  const Size volume = shape.volume();
  if (volume.degree != 1 || volume.terms[1] == 0) return none;
  return argument.size < volume.terms[0] ? 0 : (argument.size - volume.terms[0]) / volume.terms[1];
}

/// What a tensor type asks of an argument at one n.
class Fit {
 public:
  Fit() = default;
  TENON_NOINLINE constexpr Fit(const TensorInfo& type, Index n)
      : element_(type.element), rank_(type.shape.rank), size_(type.shape.volume_at(n)) {
    TENON_UNROLL(1)
    for (int axis = 0; axis < rank_; ++axis) shape_[axis] = type.shape[axis].at(n);
  }

  constexpr Index bytes() const { return size_ * bytes_of(element_); }

  /// From now on it takes no flat memory.
  void require_shape() { other_rank_ = rank_; }

  TENON_INLINE bool takes(const Argument& argument) const {
    bool same = argument.is_dense && argument.element == element_ && argument.size == size_ &&
                (argument.rank == other_rank_ || argument.rank == rank_);
    for (int axis = 0; same && axis < argument.rank; ++axis) {
      same = argument.shape[axis] == shape_[axis];
    }
    return same;
  }

 private:
  ElementType element_{};
  int rank_ = 0;
  int other_rank_ = flat;  // that it also takes
  Index size_ = 0;
  Index shape_[max_rank]{};
};

inline bool suits(const Argument& argument, const TensorInfo& type, Index n) {
  return Fit(type, n).takes(argument);
}

/// Throws a DataError that says how `argument` differs from the `type` of `subject`.
/// `origin` is the input that settled n, if another one did.
[[noreturn]] TENON_SETUP inline void reject_argument(const Argument& argument,
                                                     const TensorInfo& type, Index n,
                                                     std::string_view subject,
                                                     std::string_view origin = {}) {
  Text text = concatenate(subject, " is ", type);
  if (type.shape.bound() > 0 && n > type.shape.bound()) {
    text << " and cannot take more than " << type.shape.bound() << " rows";
  } else if (type.shape.bound() > 0) {
    text << " with n = " << n;
    if (!origin.empty()) text << " (from input '" << origin << "')";
  }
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

/// Throws the DataError for an argument that `needs_shape`, when no other settles n.
[[noreturn]] TENON_SETUP inline void reject_shapeless(const Argument& argument,
                                                      const TensorInfo& type,
                                                      std::string_view subject) {
  fail<DataError>(concatenate(subject, " is ", type, ", so ", argument.size,
                              " elements with no shape are ambiguous; give them a shape, as in "
                              "TensorView<T>(elements, {rows, columns})"));
}

}  // namespace tenon::detail
