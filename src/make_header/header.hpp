#pragma once

#include <tenon/graph.hpp>
#include <tenon/io.hpp>

#include <tenon/files/atomic_file.hpp>
#include <tenon/files/byte_source.hpp>
#include <tenon/files/file_error.hpp>
#include <tenon/files/paths.hpp>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <system_error>

#include "expressions.hpp"

// The files that make_header writes.
namespace TENON_NAMESPACE::detail::codegen {

/// Where a program finds the model's weights.
enum class Weights : std::uint8_t {
  in_file,
  embedded,  // as the bytes of that file, for a Workspace to load
  in_arrays  // for a StaticPlan
};

struct HeaderOptions {
  std::string name;  // of the namespace and the files, which must be an identifier
  std::filesystem::path folder;
  Weights weights = Weights::in_file;
};

inline std::string section(std::string_view name, const std::string& definitions) {
  if (definitions.empty()) return "";
  return spell("namespace ", name, " {\n", definitions, "}  // namespace ", name, "\n\n");
}

inline std::string embedded_loader(const std::string& name) {
  return spell("inline constexpr unsigned char stored_weights[] = {\n#include \"", name,
               ".inc\"\n};\n\n"
               "inline void load(tenon::Workspace& ws, const tenon::LoadOptions& options = {}) {\n"
               "  tenon::load(ws, std::span(stored_weights), options);\n}\n\n");
}

inline std::string file_loader(const std::filesystem::path& file) {
  std::error_code error;
  const std::string path = utf8_of(absolute_path(file, error));
  if (error) fail_file(file, error.message());
  return spell(
      "/// From where the weights were written. Elsewhere, call tenon::load with their path.\n"
      "inline void load(tenon::Workspace& ws, const tenon::LoadOptions& options = {}) {\n"
      "  tenon::load(ws, std::filesystem::path(u8",
      string_literal(path), "), options);\n}\n\n");
}

inline std::string outputs_of(const Definitions& model) {
  Texts outputs;
  for (const std::string& output : model.output_names) outputs.push_back("outputs::" + output);
  return joined(outputs);
}

inline std::string compile_function(const Definitions& model) {
  return spell(
      "/// A plan for all the outputs.\n"
      "template <tenon::Device D = tenon::Cpu>\n"
      "auto compile(tenon::Workspace& ws, const D& device = {}) {\n",
      "  return tenon::compile<", outputs_of(model), ">(ws, device);\n}\n\n");
}

inline std::string static_plan(const Definitions& model, const std::string& name) {
  Texts weights;
  for (const auto& weight : model.weights) {
    weights.push_back(spell("\n      tenon::stored_in(variables::", weight.first,
                            ", weights::", weight.first, ")"));
  }
  return spell(section("weights", weights.empty() ? "" : "#include \"" + name + ".inc\"\n"),
               "/// A plan for any expressions that are built on the model.\n"
               "template <auto... Outputs>\n"
               "struct PlanOf : tenon::StaticPlan<Outputs...> {\n"
               "  PlanOf() : tenon::StaticPlan<Outputs...>(",
               joined(weights, ","), ") {}\n};\n\nusing Plan = PlanOf<", outputs_of(model),
               ">;\n\n");
}

/// `plan` is what follows the expressions, and `includes` what it needs.
inline std::string header_text(const Definitions& model, const std::string& name,
                               std::string_view includes, const std::string& plan) {
  return spell(
      "// A model as typed expressions, written by Tenon's make_header.\n\n#pragma once\n\n",
      includes,
      "#include <array>\n#include <cstdint>\n#include <limits>\n"
      "#include <span>\n#include <tuple>\n#include <utility>\n\n"
      "namespace ",
      name, " {\n\n", section("sizes", model.sizes), section("inputs", model.inputs),
      section("variables", model.variables), section("steps", model.steps),
      section("outputs", model.outputs), "inline constexpr std::tuple all_outputs{",
      outputs_of(model), "};\n\n", plan, "}  // namespace ", name, "\n");
}

/// The elements of an array, each as `literal` spells it, with so many to a line.
std::string lines_of(const auto& values, std::size_t line, const auto& literal) {
  std::string text;
  for (std::size_t count = 0; const auto value : values) {
    text.append(literal(value)).append(++count % line == 0 ? ",\n" : ",");
  }
  return text + "\n";
}

inline std::string bytes_of_file(const std::filesystem::path& file) {
  ByteSource source(file);
  return lines_of(source.text(0, std::size_t(source.size()), "it"), 24,
                  [](char byte) { return std::to_string(static_cast<unsigned char>(byte)); });
}

/// A constant array for each weight, of its own element type.
inline std::string weight_arrays(const Definitions& model, const Workspace& ws) {
  std::string text;
  for (const auto& [identifier, name] : model.weights) {
    const Variable& weight = WorkspaceAccess::get(ws, name);
    const ElementType element = weight.type.element;
    const auto count = std::size_t(weight.type.shape.largest_volume());
    const std::string values = visit_element(element, [&]<class T>(T /*zero*/) {
      return lines_of(std::span(static_cast<const T*>(weight.read()), count), 8, [&](T value) {
        const ElementBits bits = to_bits(+value, element);
        return is_real(element) ? element_literal(bits, element) : integer_literal(Index(bits));
      });
    });
    text += spell("inline constexpr std::array<", type_name(element), ", ", count, "> ", identifier,
                  "{\n", values, "};\n");
  }
  return text;
}

inline void write_text(const std::filesystem::path& path, const std::string& text) {
  AtomicFile file(path);
  file.write(text);
  file.commit();
}

/// Writes NAME.hpp. Any weights go to NAME.safetensors, to NAME.inc, or to both. If a header cannot
/// hold the graph, it throws before it writes any.
inline void write_header(const Graph& graph, const Workspace& ws, const HeaderOptions& options) {
  if (options.weights == Weights::in_arrays && !graph.bounds().empty()) {
    fail<GraphError>(spell("a static plan has no run-time sizes, and the model has ",
                           in_quotes(graph.bounds().begin()->first)));
  }
  const Definitions model = ExpressionWriter::write(graph);
  const auto path = [&](const char* suffix) { return options.folder / (options.name + suffix); };
  std::filesystem::create_directories(options.folder);
  if (options.weights == Weights::in_arrays) {
    if (!model.weights.empty()) write_text(path(".inc"), weight_arrays(model, ws));
    write_text(path(".hpp"), header_text(model, options.name, "#include <tenon/static.hpp>\n\n",
                                         static_plan(model, options.name)));
    return;
  }
  std::string loader;
  if (!ws.tensors().empty()) {
    const std::filesystem::path file = path(".safetensors");
    const bool embeds = options.weights == Weights::embedded;
    save(ws, file);
    if (embeds) write_text(path(".inc"), bytes_of_file(file));
    loader = embeds ? embedded_loader(options.name) : file_loader(file);
  }
  constexpr std::string_view includes =
      "#include <tenon/io.hpp>\n#include <tenon/tenon.hpp>\n\n#include <filesystem>\n";
  write_text(path(".hpp"),
             header_text(model, options.name, includes, loader + compile_function(model)));
}

}  // namespace TENON_NAMESPACE::detail::codegen
