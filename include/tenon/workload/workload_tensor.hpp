#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <ranges>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <tenon/core/pmr.hpp>
#include <tenon/core/view.hpp>
#include <tenon/plan/call.hpp>
#include <tenon/plan/interface.hpp>
#include <tenon/workspace/tensor_info.hpp>

namespace TENON_NAMESPACE {

/// An input or an output of a workload. It keeps its value until it is given another.
class WorkloadTensor {
 public:
  /// Gives an input its value, or takes that of an output. False means that the stream has ended.
  using Accessor = std::function<bool(WorkloadTensor&)>;

  /// The name that the workload knows it by.
  const std::string& name() const { return name_; }

  /// What its elements are.
  ElementType element_type() const { return type_.element; }

  /// As declared, with any upto<N>. The shape of `value()` is the actual one.
  std::vector<Extent> shape() const { return {type_.shape.begin(), type_.shape.end()}; }

  /// Replaces the function that each pass calls with this tensor.
  void set_accessor(Accessor accessor) { accessor_ = std::move(accessor); }

  /// Good until it is given another value. That of a plan's output is good until the next pass.
  template <TensorElement T = float>
  TensorView<T> value() const {
    require_element(detail::element_type_of<T>);
    if (argument().is_on_device) reject("is in an accelerator's memory");
    return {static_cast<const T*>(argument().data), dims_};
  }

  /// Its own memory, for the caller to fill with the value at the bounds, or with its sizes at `n`.
  template <TensorElement T = float>
  std::span<T> write(std::optional<std::size_t> n = {}) {
    for (const detail::SizeRule& size : interface_->table.rules) {
      if (n && size.kind == detail::SizeRule::chosen && std::cmp_greater(*n, size.extent.bound)) {
        reject(detail::concatenate("cannot take more than ", size.extent.bound, " rows"));
      }
    }
    const detail::Dims dims = interface_->types[0].shape.at(n ? solver_.set("", detail::Index(*n))
                                                              : solver_.set_to_bounds());
    for (int axis = 0; axis < dims.rank; ++axis) {
      if (dims[axis] < 0) reject(detail::concatenate("has no shape at n = ", n.value_or(0)));
    }
    return write_as<T>(dims);
  }

  /// Memory to write a value of this shape into, which suits a tensor of several sizes.
  template <TensorElement T = float>
  std::span<T> write_shaped(std::initializer_list<std::size_t> shape) {
    if (shape.size() != type_.shape.size()) {
      reject(detail::concatenate("is ", type_, ", but was given ", shape.size(), " lengths"));
    }
    detail::Dims dims{};
    for (const std::size_t length : shape) {
      if (std::cmp_greater(length, type_.shape[dims.rank].largest())) {
        reject(detail::concatenate("is ", type_, ", so axis ", dims.rank, " cannot be ", length));
      }
      dims.lengths[dims.rank++] = detail::Index(length);
    }
    return write_as<T>(checked_dims(detail::dense_argument(nullptr, type_.element, dims)));
  }

  /// Copies in a tensor, a contiguous range or a number, of its exact element type.
  template <class Values>
    requires detail::HostTensor<const Values> || TensorElement<Values>
  void set(const Values& values) {
    const detail::Argument given = detail::argument_of(values);
    const detail::Dims dims = checked_dims(given);
    region_of(given).copy_to(own_memory());
    hold(own_memory(), dims);
  }

  /// Copies a list of elements into it.
  template <TensorElement T>
  void set(std::initializer_list<T> values) {
    set(std::span(values.begin(), values.size()));
  }

  /// Refers to `values` without copying. They must last for as long as they are its value.
  template <class Values>
    requires detail::DeviceTensor<std::remove_cvref_t<Values>> ||
             (detail::HostTensor<Values> &&
              (std::is_lvalue_reference_v<Values> || std::ranges::enable_borrowed_range<Values>))
  void bind(Values&& values) {
    const detail::Argument given = detail::argument_of(values);
    dims_ = checked_dims(given);
    value_ = given;
  }

 private:
  friend class ExecutionWorkload;

  WorkloadTensor(std::string name, const detail::TensorInfo& type, pmr::memory_resource& resource)
      : name_(std::move(name)),
        type_(type),
        resource_(&resource),
        interface_(interface_of(name_, type)),
        solver_(interface_->solver("tensor")) {}

  static std::shared_ptr<const detail::Interface> interface_of(const std::string& name,
                                                               const detail::TensorInfo& type) {
    auto own = std::make_shared<detail::Interface>();
    own->add(name, type);
    return own;
  }

  template <class T>
  std::span<T> write_as(const detail::Dims& dims) {
    require_element(detail::element_type_of<T>);
    hold(own_memory(), dims);
    return {static_cast<T*>(own_memory()), std::size_t(argument().size)};
  }

  void* own_memory() {
    if (own_.data() == nullptr) own_ = allocate_tensor(name_, type_, *resource_);
    return own_.data();
  }

  void hold(const void* data, const detail::Dims& dims) {
    value_ = detail::dense_argument(data, type_.element, dims);
    dims_ = dims;
  }

  const detail::Argument& argument() const {
    if (!value_) reject("has no value");
    return *value_;
  }

  /// Sizes that this tensor alone does not settle are left to the plan, which sees all its inputs.
  detail::Dims checked_dims(const detail::Argument& given) {
    const detail::SizedShape& shape = interface_->types[0].shape;
    const bool is_flat = given.rank == detail::flat && !needs_shape(shape);
    if (solver_.learn({&given, 1}) || (given.rank != shape.rank && !is_flat)) {
      return shape.at(solver_.solve({&given, 1}));
    }
    detail::Dims dims = type_.shape.largest();
    const detail::Index rest = type_.shape.without(shape.run_time_axes()).largest_volume();
    for (int axis = 0; axis < shape.rank; ++axis) {
      if (shape[axis].is_static() || (is_flat && rest == 0)) continue;
      dims.lengths[axis] = std::min(dims[axis], is_flat ? given.size / rest : given.shape[axis]);
    }
    if (!detail::Fit(type_.element, dims).takes(given)) {
      reject_argument(given, detail::concatenate("tensor '", name_, "'"), type_);
    }
    return dims;
  }

  void require_element(ElementType element) const {
    if (element == type_.element) return;
    reject(detail::concatenate("is ", type_, ", not of ", detail::name_of(element)));
  }

  [[noreturn]] void reject(std::string_view fault) const {
    detail::fail<DataError>(detail::concatenate("tensor '", name_, "' ", fault));
  }

  std::string name_;
  detail::TensorInfo type_;
  pmr::memory_resource* resource_;
  Accessor accessor_;
  detail::Allocation own_;
  std::optional<detail::Argument> value_;
  detail::Dims dims_{};  // of that value
  std::shared_ptr<const detail::Interface> interface_;
  detail::SizeSolver solver_;
};

}  // namespace TENON_NAMESPACE
