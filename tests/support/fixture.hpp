#pragma once

// Checks values, gradients and updated buffers against PyTorch's, which tests/fixtures/ records.
//
//   const support::Fixture fixture("subject");
//   fixture["linear"].check(nn::linear<"fc", 2>(input<"x", float, upto<8>, 5>));
//   fixture["elu"].check_op([](Symbol x) { return elu(x); });
//   fixture["gru"].check(graph, {output, last_state});
//   fixture["adam"].tensor("after_10_steps");
//
// Inputs, parameters and buffers go by name, and take the element type that the graph gives them.

#include <concepts>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "support/run_graph.hpp"

namespace support {

using Symbols = std::vector<tenon::Symbol>;

/// Fails unless the shapes are equal, and each element is within `tolerance` times the largest
/// finite one expected, or times 1 if that is more. With no tolerance, it goes by `actual.element`.
void check_close(const Tensor& actual, const Tensor& expected, double tolerance = 0);

/// One call that PyTorch made.
class Case {
 public:
  /// "input/x", "variable/fc.weight", "output/0", "cotangent/0", "grad/x", "updated/bn.running_var"
  /// or a name given to `Cases.store`.
  const Tensor& tensor(std::string_view name) const;

  /// The tensors of one kind, such as "input" or "variable", by the rest of their names.
  Tensors tensors(std::string_view kind) const;

  /// Replaces the tolerance of check_close, for a case that is known to lose more to rounding.
  Case within(double tolerance) const;

  /// Adds `outputs` and their gradients to a graph that has no outputs yet, and runs it.
  void check(tenon::Graph& graph, const Symbols& outputs) const;

  /// The same for typed expressions.
  void check(const tenon::detail::TypedExpression auto&... outputs) const {
    tenon::Graph graph;
    check(graph, {graph.add(outputs)...});
  }

  /// Calls `op` with a Symbol for each input, in the script's order, and checks the Symbol or
  /// Symbols that it returns: in double, in float, and then with `upto_length` set, in float with
  /// every axis of that length made an upto<N> extent.
  template <class Op>
  void check_op(const Op& op, std::int64_t upto_length = -1) const {
    check_forms([&op](tenon::Graph& /*graph*/, const Symbols& inputs) { return call(op, inputs); },
                upto_length);
  }

  /// Like check_op, for `graph.apply_all(op, inputs, attributes)`.
  void check_named(std::string_view op, const std::vector<tenon::NodeAttribute>& attributes = {},
                   std::int64_t upto_length = -1) const;

 private:
  friend class Fixture;
  using Build = std::function<Symbols(tenon::Graph&, const Symbols&)>;

  /// Passes as many of `inputs` as `op` takes.
  template <class Op>
  static Symbols call(const Op& op, const Symbols& inputs, const auto&... taken) {
    if constexpr (std::invocable<Op, decltype(taken)...>) {
      return Symbols{op(taken...)};
    } else {
      static_assert(sizeof...(taken) < 16, "the op must take Symbols");
      return call(op, inputs, taken..., inputs.at(sizeof...(taken)));
    }
  }

  void check_forms(const Build& build, std::int64_t upto_length) const;

  std::string name_;
  std::vector<std::string> input_names_;
  Tensors tensors_;
  double tolerance_ = 0;
};

/// The cases in tests/fixtures/data/<subject>.safetensors.
class Fixture {
 public:
  explicit Fixture(std::string_view subject);

  Case operator[](std::string_view name) const;
  const std::map<std::string, Case, std::less<>>& cases() const { return cases_; }

 private:
  std::map<std::string, Case, std::less<>> cases_;
};

/// A file under the folder of outside data. Skips the test if it is absent.
std::filesystem::path outside_file(const std::filesystem::path& relative);

}  // namespace support
