#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <utility>

#include <tenon/core/view.hpp>
#include <tenon/workspace/variable.hpp>

namespace tenon {
class Workspace;
}  // namespace tenon

namespace TENON_NAMESPACE {

/// A tensor's elements, row-major, to be changed in place. Every later call sees the change, on
/// any device. While a guard lives, accelerators copy the tensor at each call.
template <TensorElement T>
class WriteGuard {
 public:
  using value_type = T;

  WriteGuard(const WriteGuard&) = delete;
  WriteGuard& operator=(const WriteGuard&) = delete;
  ~WriteGuard() { variable_->end_loan(); }

  /// The elements, in row-major order.
  T* data() const { return data_; }

  /// The number of elements.
  std::size_t size() const { return std::size_t(variable_->bytes) / sizeof(T); }

  /// The first element.
  T* begin() const { return data_; }

  /// One past the last element.
  T* end() const { return data_ + size(); }

  /// An element, by its position in row-major order. The index is not checked.
  T& operator[](std::size_t index) const { return data_[index]; }

 private:
  friend class NamedTensor;

  explicit WriteGuard(std::shared_ptr<detail::Variable> variable)
      : variable_(std::move(variable)), data_(static_cast<T*>(variable_->lend())) {}

  std::shared_ptr<detail::Variable> variable_;
  T* data_;
};

/// A handle to a tensor of a Workspace. It keeps that tensor alive.
class NamedTensor {
 public:
  /// Its own name, even if it was found by an alias.
  const std::string& name() const { return variable_->name; }

  /// What its elements are.
  ElementType element_type() const { return variable_->type.element; }

  /// The number of elements.
  std::size_t size() const { return std::size_t(variable_->type.shape.largest_volume()); }

  /// The lengths of its axes.
  auto shape() const { return TensorView<bool>(nullptr, variable_->type.shape.largest()).shape(); }

  /// Like Workspace::value.
  template <TensorElement T = float>
  TensorView<T> value() const {
    require_element(detail::element_type_of<T>);
    return {static_cast<const T*>(variable_->view()), variable_->type.shape.largest()};
  }

  /// Its elements, to be changed in place while the guard lives.
  template <TensorElement T = float>
  WriteGuard<T> write() const {
    require_element(detail::element_type_of<T>);
    return WriteGuard<T>(variable_);
  }

  friend bool operator==(const NamedTensor&, const NamedTensor&) = default;

 private:
  friend Workspace;

  explicit NamedTensor(std::shared_ptr<detail::Variable> variable)
      : variable_(std::move(variable)) {}

  void require_element(ElementType element) const {
    if (element == element_type()) return;
    detail::fail<WorkspaceError>(detail::concatenate("tensor '", name(), "' is ", variable_->type,
                                                     ", not of ", detail::name_of(element)));
  }

  std::shared_ptr<detail::Variable> variable_;
};

}  // namespace TENON_NAMESPACE
