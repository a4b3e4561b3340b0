#pragma once

#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include <tenon/files/stored.hpp>
#include <tenon/graph/leaf_rules.hpp>
#include <tenon/graph/passes/graph_passes.hpp>
#include <tenon/graph/quantize/rounding.hpp>
#include <tenon/graph/quantize/uses.hpp>

namespace TENON_NAMESPACE {

struct QuantizeOptions {
  /// Of each weight: 8 or 4.
  int bits = 8;
  /// How many weights share a scale: 16, 32, 64, 128 or 256.
  int group = 32;
  /// The bits of embedding tables, whose errors cost a model more.
  int table_bits = 8;
  /// Whether the weight of this name is to stay as it is.
  std::function<bool(const std::string&)> skip{};
};

struct QuantizedLayer {
  std::string name;
  int bits;
  std::size_t bytes_before;
  std::size_t bytes;
  /// The norm of the change in the weight, over the weight's own.
  double error;
};

struct QuantizedModel {
  Graph graph;
  /// All the parameters and buffers that the graph reads.
  Workspace weights;
  std::vector<QuantizedLayer> layers;

  /// A line for each layer, and one for their total bytes.
  std::string report() const {
    std::string text;
    std::size_t before = 0;
    std::size_t after = 0;
    for (const QuantizedLayer& layer : layers) {
      text += detail::spell(layer.name, ": ", layer.bits, " bits, ", layer.bytes_before, " to ",
                            layer.bytes, " bytes, error ",
                            detail::spell_real(std::round(layer.error * 1e4) / 100), "%\n");
      before += layer.bytes_before;
      after += layer.bytes;
    }
    return text + detail::spell(layers.size(), " layers: ", before, " to ", after, " bytes\n");
  }
};

namespace detail {

class Quantizer {
 public:
  Quantizer(Graph graph, const Workspace& ws, const QuantizeOptions& options)
      : model_{inline_calls(std::move(graph)),
               Workspace(ws.name(), &WorkspaceAccess::resource(ws)),
               {}},
        source_(&ws),
        options_(&options) {}

  QuantizedModel run() && {
    Graph& graph = model_.graph;
    graph.check();
    const std::vector<std::string> outputs = graph.output_names();
    const WeightSurvey survey(graph);
    for (const GraphNode* node : graph.inputs()) {
      if (role_of(*node) == Role::input || role_of(*node) == Role::state) continue;
      const Variable& weight = WorkspaceAccess::get(*source_, node->name());
      const TensorTable& table = WorkspaceAccess::table(*source_);
      table.require_type(weight, declared_type(*node));
      if (weight.lacks_value()) table.reject(spell("has no value for ", in_quotes(node->name())));
      if (const WeightUses uses = survey.uses_of(*node); suits(*node, uses)) {
        replace(*node, weight, uses);
      } else {
        add_variable(node->name(), role_of(*node), weight.type).write(weight.read());
      }
    }
    graph.set_output_names(outputs);
    graph.remove_unused();
    graph.check();
    return std::move(model_);
  }

 private:
  /// A weight as a matrix, along whose rows the groups run.
  struct Matrix {
    Index rows;
    Index columns;
    bool is_transposed;
  };

  static Matrix matrix_of(const Shape& shape, const WeightUses& uses) {
    const bool is_transposed = shape.rank == 2 && uses.sums_over_rows && uses.lookups.empty();
    const Index rows = shape[is_transposed ? 1 : 0].fixed;
    return {rows, shape.largest_volume() / rows, is_transposed};
  }

  /// Small weights have few bytes to give, and rows shorter than a group none. Adapters are there
  /// to be trained over the others.
  bool suits(const GraphNode& node, const WeightUses& uses) const {
    constexpr Index fewest_elements = 1024;
    if (node.name().ends_with("lora_A.weight") || node.name().ends_with("lora_B.weight"))
      return false;
    const auto [element, shape] = declared_type(node);
    return (element == ElementType::float32 || is_half(element)) && shape.rank >= 2 &&
           shape.largest_volume() >= fewest_elements && !uses.must_stay &&
           (uses.is_multiplied || (!uses.lookups.empty() && shape.rank == 2)) &&
           matrix_of(shape, uses).columns >= options_->group &&
           !(options_->skip && options_->skip(node.name()));
  }

  Variable& add_variable(const std::string& name, Role role, const TensorInfo& type) {
    const auto variable = WorkspaceAccess::make(model_.weights, name, role, type, {});
    Entries created{{name, Entry{variable, /*is_merged=*/false, /*is_undeclared=*/true}}};
    WorkspaceAccess::table(model_.weights).add(created);
    return *variable;
  }

  /// Adds a buffer to the graph and to the weights.
  template <class T>
  std::pair<const GraphNode*, Variable*> add_buffer(const std::string& name, Index rows,
                                                    Index columns) {
    if (model_.graph.find_node(name) != nullptr)
      fail<GraphError>(spell("quantize: the name ", in_quotes(name), " is taken"));
    const TensorInfo type{element_type_of<T>, Shape::of({rows, columns})};
    GraphNode& node = model_.graph.add_node(name, variable_op);
    node.set_attr("role", name_of(Role::buffer))
        .set_attr("type", spell(type))
        .set_attr(needs_value_note, "1");
    return {&node, &add_variable(name, Role::buffer, type)};
  }

  void replace(const GraphNode& node, const Variable& weight, const WeightUses& uses) {
    Graph& graph = model_.graph;
    const Matrix matrix = matrix_of(weight.type.shape, uses);
    const int bits = uses.lookups.empty() ? options_->bits : options_->table_bits;
    const Index padded = round_up(matrix.columns, options_->group);
    const auto [codes, code_values] =
        add_buffer<std::uint8_t>(node.name() + ".codes", matrix.rows, padded * bits / 8);
    const auto [scales, scale_values] =
        add_buffer<bfloat16>(node.name() + ".scales", matrix.rows, padded / options_->group);
    const double error = fill(weight, matrix, bits, *code_values, *scale_values);
    model_.layers.push_back({node.name(), bits, std::size_t(weight.bytes),
                             std::size_t(code_values->bytes + scale_values->bytes), error});

    const auto dequantized = [&](NodeEntry own_codes, NodeEntry own_scales) -> GraphNode& {
      return graph.add_node(node.name(), ops::Dequantize::name, {own_codes, own_scales})
          .set_attr({"bits", bits})
          .set_attr({"columns", matrix.columns});
    };
    for (const GraphNode* lookup :
         weight.type.shape.rank == 2 ? uses.lookups : std::vector<const GraphNode*>{}) {
      const auto rows_of = [&](const GraphNode& table) -> GraphNode& {
        return nodes_of(graph)
            .add_like(*lookup)
            .set_inputs(lookup->inputs())
            .set_input(WeightUses::table_of(*lookup), table);
      };
      const GraphNode& of_codes = rows_of(*codes);
      graph.replace_uses(*lookup, dequantized(of_codes, rows_of(*scales)));
    }
    const GraphNode* whole = &dequantized(*codes, *scales);
    if (matrix.is_transposed) whole = &graph.add_node(node.name(), "transpose", {*whole});
    if (weight.type.shape.rank > 2) {
      whole =
          &graph.add_node(node.name(), "reshape", {*whole}).set_attr({"shape", weight.type.shape});
    }
    graph.replace_uses(node, *whole);
  }

  /// Returns the relative error.
  double fill(const Variable& weight, const Matrix& matrix, int bits, Variable& codes,
              Variable& scales) const {
    const auto group = std::size_t(options_->group);
    auto* code = static_cast<std::uint8_t*>(codes.overwrite());
    auto* scale = static_cast<bfloat16*>(scales.overwrite());
    std::vector<float> row(std::size_t(round_up(matrix.columns, options_->group)));
    double squares = 0;
    double errors = 0;
    for (Index i = 0; i < matrix.rows; ++i) {
      visit_element(weight.type.element, [&]<class T>(T /*zero*/) {
        const T* const first =
            static_cast<const T*>(weight.read()) + (matrix.is_transposed ? i : i * matrix.columns);
        const Index stride = matrix.is_transposed ? matrix.rows : 1;
        for (Index j = 0; j < matrix.columns; ++j) row[std::size_t(j)] = float(first[j * stride]);
      });
      for (const double value : row) squares += value * value;
      if (!is_finite(squares))
        fail<DataError>(
            spell("quantize: ", in_quotes(weight.name), " has a weight that is not finite"));
      for (std::size_t first = 0; first < row.size();
           first += group, code += group * std::size_t(bits) / 8) {
        const GroupRounding rounding({&row[first], group}, bits);
        rounding.write_codes(code);
        *scale++ = rounding.scale;
        errors += rounding.squared_error;
      }
    }
    codes.publish();
    scales.publish();
    return squares > 0 ? std::sqrt(errors / squares) : 0;
  }

  QuantizedModel model_;
  const Workspace* source_;
  const QuantizeOptions* options_;
};

}  // namespace detail

/// A copy of a model in which each large weight `w` that is multiplied or looked up has become
/// `dequantize(w.codes, w.scales)`. A typed model is given as `to_graph<y>()`. `ws` is not changed.
inline QuantizedModel quantize(Graph graph, const Workspace& ws,
                               const QuantizeOptions& options = {}) {
  for (const int bits : {options.bits, options.table_bits}) {
    if (bits != 4 && bits != 8) detail::fail<GraphError>("quantize: the bits must be 4 or 8");
  }
  if (options.group < 16 || options.group > 256 || !std::has_single_bit(unsigned(options.group))) {
    detail::fail<GraphError>("quantize: the group must be 16, 32, 64, 128 or 256");
  }
  return detail::Quantizer(std::move(graph), ws, options).run();
}

}  // namespace TENON_NAMESPACE
