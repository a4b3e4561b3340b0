#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstring>
#include <initializer_list>
#include <span>
#include <string_view>
#include <vector>

#include <tenon/cpu/device.hpp>
#include <tenon/expr/binding.hpp>
#include <tenon/graph/graph.hpp>
#include <tenon/graph/variable_notes.hpp>
#include <tenon/plan/plan_base.hpp>

namespace TENON_NAMESPACE {

template <Device D>
class GraphPlan;

/// An input's name and its values, or a size's name and a number, for a call of a GraphPlan.
/// It keeps a number, and refers to the name and to any tensor, which must outlive the call.
class GraphInput {
 public:
  /// Feeds a tensor, in the input's exact element type.
  template <class Source>
    requires detail::HostTensor<Source> || detail::DeviceTensor<Source>
  GraphInput(std::string_view name, const Source& source)
      : name_(name), argument_(detail::argument_of(source)) {}

  /// Feeds a scalar input, or gives a size.
  template <TensorElement T>
  GraphInput(std::string_view name, T value) : name_(name), argument_(detail::argument_of(value)) {
    std::memcpy(number_, &value, sizeof value);
    argument_.data = nullptr;
  }

 private:
  template <Device D>
  friend class GraphPlan;

  detail::Argument argument() const {
    detail::Argument argument = argument_;
    if (argument.data == nullptr) argument.data = number_;
    return argument;
  }

  detail::GivenSize as_size() const {
    const detail::Argument given = argument();
    if (!detail::is_integer(given.element) || given.size != 1 || given.is_on_device) {
      detail::fail<DataError>(detail::concatenate("size '", name_, "' takes one integer"));
    }
    return detail::visit_element(given.element, [&]<class T>(T value) {
      std::memcpy(&value, given.data, sizeof value);
      return detail::GivenSize{name_, detail::Index(value)};
    });
  }

  std::string_view name_;
  detail::Argument argument_;
  alignas(double) std::byte number_[sizeof(double)]{};
};

/// The results of one call of a GraphPlan, good until the next call or a move of the plan.
class GraphResults {
 public:
  /// A plan makes one for each call.
  explicit GraphResults(const detail::CallBinder& binder) : binder_(&binder) {}

  /// The number of outputs.
  std::size_t size() const { return std::size_t(binder_->schedule().outputs.size()); }

  /// The element type of an output, which is the T for `get`.
  ElementType element_type(std::size_t output) const {
    return binder_->schedule().type(buffer(output)).element;
  }

  /// A view of an output. Throws DataError unless its elements are of type T.
  template <TensorElement T>
  TensorView<T> get(std::size_t output = 0) const {
    if (element_type(output) != detail::element_type_of<T>) {
      detail::fail<DataError>(detail::concatenate(
          "output ", output, " is ", binder_->schedule().declared_type(buffer(output)), ", not of ",
          detail::name_of(detail::element_type_of<T>)));
    }
    return binder_->output<T, dynamic_rank>(int(output));
  }

 private:
  int buffer(std::size_t output) const {
    if (output >= size()) {
      detail::fail<DataError>(detail::concatenate("the plan has no output ", output));
    }
    return binder_->schedule().outputs[int(output)];
  }

  const detail::CallBinder* binder_;
};

/// The compiled form of a Graph. It means what a Plan means, and no longer needs the Graph.
template <Device D>
class GraphPlan : public detail::PlanBase<D, detail::RunTimeProgram> {
 public:
  /// What `compile(graph, ws, device)` returns.
  GraphPlan(const Graph& graph, Workspace& ws, const D& device = {})
      : GraphPlan::PlanBase((detail::announce_compilation(device), prepare(graph, ws)), ws, device),
        graph_(graph),
        inputs_(std::size_t(this->binder().input_count())),
        targets_(std::size_t(this->binder().schedule().outputs.size())) {}

  /// The graph as it was when it was compiled.
  const Graph& graph() const { return graph_; }

  /// The bytes that hold its results and all that it computes on the way.
  std::size_t arena_bytes() const { return this->arena_bytes_of(this->binder().schedule()); }

  /// Runs it: `plan({{"x", xs}, {"y", ys}})`. Every input must be fed exactly once, and a
  /// size may be, as in `{"seq", 7}`. Each `into<i>(memory)` that follows has output i written to
  /// the caller's memory.
  template <std::size_t... Output, class... T, class... Memory>
  GraphResults operator()(std::initializer_list<GraphInput> feeds = {},
                          const detail::Destination<Output, T, Memory>&... destinations) & {
    return (*this)(std::span(feeds.begin(), feeds.size()), destinations...);
  }

  /// Runs it, with inputs that are gathered at run time.
  template <std::size_t... Output, class... T, class... Memory>
  GraphResults operator()(std::span<const GraphInput> feeds,
                          const detail::Destination<Output, T, Memory>&... destinations) & {
    const detail::RunningFlag::Hold hold(this->running(), /*exact=*/true);
    const auto whole_call = [&] { call_into(feeds, detail::in_full(destinations)...); };
    if constexpr (detail::is_distributed<D>) {
      this->executor().together(this->binder(), whole_call);
    } else {
      whole_call();
    }
    return GraphResults(this->binder());
  }

 private:
  template <class... Destination>
  void call_into(std::span<const GraphInput> feeds, const Destination&... destinations) {
    std::ranges::fill(targets_, nullptr);
    (aim(Destination::output, destinations.target), ...);
    call(feeds);
  }

  void aim(std::size_t output, const detail::Argument& target) {
    if (output >= targets_.size()) {
      detail::fail<DataError>(detail::concatenate("the plan has no output ", output));
    }
    if (targets_[output] != nullptr) {
      detail::fail<DataError>(detail::concatenate("output ", output, " is given memory twice"));
    }
    targets_[output] = &target;
  }

  void call(std::span<const GraphInput> feeds) {
    std::size_t size_count = 0;
    for (const GraphInput& feed : feeds) {
      std::size_t at = 0;
      while (at < inputs_.size() && this->binder().input_name(int(at)) != feed.name_) ++at;
      if (at < inputs_.size()) {
        inputs_[at] = feed.argument();
      } else if (slot_of_size(this->binder().schedule().size_rules, feed.name_) == detail::none) {
        detail::fail<DataError>(detail::concatenate("the plan has no input '", feed.name_, "'"));
      } else if (size_count < sizes_.size()) {
        sizes_[size_count++] = feed.as_size();
      }
    }
    for (std::size_t at = 0; at < inputs_.size(); ++at) {
      const std::string_view name = this->binder().input_name(int(at));
      const auto count = std::ranges::count(feeds, name, &GraphInput::name_);
      if (count != 1) {
        detail::fail<DataError>(
            detail::concatenate("input '", name, count == 0 ? "' is missing" : "' is fed twice"));
      }
    }
    this->run_alone(inputs_, targets_, std::span(sizes_).first(size_count));
  }

  static detail::Schedule prepare(const Graph& graph, Workspace& ws) {
    detail::Schedule schedule =
        detail::schedule_of(detail::value_graph(graph), detail::target_of<D>);
    detail::apply_variable_notes(graph, ws);
    return schedule;
  }

  Graph graph_;
  std::vector<detail::Argument> inputs_;
  std::vector<const detail::Argument*> targets_;  // by output
  std::array<detail::GivenSize, detail::most_sizes + 1>
      sizes_{};  // one over, so that a repeat shows
};

}  // namespace TENON_NAMESPACE
