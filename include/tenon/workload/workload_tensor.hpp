#pragma once

#include <cstddef>
#include <functional>
#include <initializer_list>
#include <memory_resource>
#include <optional>
#include <ranges>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <tenon/core/view.hpp>
#include <tenon/plan/call.hpp>
#include <tenon/workspace/tensor_info.hpp>

namespace tenon {

/// An input or an output of a workload. It keeps its value until it is given another.
class WorkloadTensor {
 public:
  /// Gives an input its value, or takes that of an output. False means that the stream has ended.
  using Accessor = std::function<bool(WorkloadTensor&)>;

  const std::string& name() const { return name_; }
  ElementType element_type() const { return type_.element; }

  /// As declared, with any upto<N>. The shape of `value()` is the actual one.
  std::vector<Extent> shape() const { return {type_.shape.begin(), type_.shape.end()}; }

  void set_accessor(Accessor accessor) { accessor_ = std::move(accessor); }

  /// Good until it is given another value. That of a plan's output is good until the next pass.
  template <TensorElement T = float>
  TensorView<T> value() const {
    require_element(detail::element_type_of<T>);
    if (argument().is_on_device) reject("is in an accelerator's memory");
    return {static_cast<const T*>(argument().data), type_.shape, n_};
  }

  /// Its own memory, for the caller to fill with the value at the bound, or at the size `n`.
  template <TensorElement T = float>
  std::span<T> write(std::optional<std::size_t> n = {}) {
    require_element(detail::element_type_of<T>);
    const detail::Index bound = type_.shape.bound();
    if (n && bound > 0 && std::cmp_greater(*n, bound)) {
      reject(detail::concatenate("cannot take more than ", bound, " rows"));
    }
    const detail::Index size = n && bound > 0 ? detail::Index(*n) : bound;
    for (const Extent& extent : type_.shape) {
      if (extent.at(size) < 0) reject(detail::concatenate("has no shape at n = ", size));
    }
    hold(own_memory(), size);
    return {static_cast<T*>(own_memory()), std::size_t(argument().size)};
  }

  /// Copies in a tensor, a contiguous range or a number, of its exact element type.
  template <class Values>
    requires detail::HostTensor<const Values> || TensorElement<Values>
  void set(const Values& values) {
    const detail::Argument given = detail::argument_of(values);
    const detail::Index n = checked_size(given);
    region_of(given).copy_to(own_memory());
    hold(own_memory(), n);
  }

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
    n_ = checked_size(given);
    value_ = given;
  }

 private:
  friend class ExecutionWorkload;

  WorkloadTensor(std::string name, const detail::TensorInfo& type,
                 std::pmr::memory_resource& resource)
      : name_(std::move(name)), type_(type), resource_(&resource) {}

  void* own_memory() {
    if (own_.data() == nullptr) own_ = allocate_tensor(name_, type_, *resource_);
    return own_.data();
  }

  void hold(const void* data, detail::Index n) {
    value_ = detail::dense_argument(data, type_, n);
    n_ = n;
  }

  const detail::Argument& argument() const {
    if (!value_) reject("has no value");
    return *value_;
  }

  detail::Index checked_size(const detail::Argument& given) const {
    const detail::Index bound = type_.shape.bound();
    if (needs_shape(given, type_.shape)) {
      reject_shapeless(given, type_, detail::concatenate("tensor '", name_, "'"));
    }
    const detail::Index implied = bound > 0 ? implied_size(given, type_.shape) : detail::none;
    const detail::Index n = implied == detail::none ? bound : implied;
    if (n > bound || !suits(given, type_, n)) {
      reject_argument(given, type_, n, detail::concatenate("tensor '", name_, "'"));
    }
    return n;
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
  std::pmr::memory_resource* resource_;
  Accessor accessor_;
  detail::Allocation own_;
  std::optional<detail::Argument> value_;
  detail::Index n_ = 0;
};

}  // namespace tenon
