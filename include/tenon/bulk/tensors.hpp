#pragma once

#include <string>
#include <utility>

#include <tenon/core/argument.hpp>

namespace TENON_NAMESPACE {
namespace detail::bulk {
class Batch;
}

/// An input's name, and the caller's memory with all its rows. The memory is read at each run.
class BulkInput {
 public:
  /// Refers to `source`, which must outlive each run.
  template <class Source>
    requires detail::HostTensor<Source> &&
                 (std::is_lvalue_reference_v<Source> || std::ranges::enable_borrowed_range<Source>)
  BulkInput(std::string name, Source&& source)
      : name_(std::move(name)), memory_(detail::argument_of(source)) {}

 private:
  friend class detail::bulk::Batch;

  std::string name_;
  detail::Argument memory_;
};

/// The caller's memory for all the rows of an output.
class BulkOutput {
 public:
  /// Refers to `target`, which must outlive each run.
  template <detail::WritableTensor Target>
  BulkOutput(Target&& target)
      : memory_(detail::argument_of(target)) {}  // NOLINT(*-forwarding-reference-overload)

 private:
  friend class detail::bulk::Batch;

  detail::Argument memory_;
};

}  // namespace TENON_NAMESPACE
