#pragma once

#include <tenon/graph.hpp>
#include <tenon/io.hpp>

#include <tenon/files/atomic_file.hpp>
#include <tenon/files/byte_source.hpp>

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>

#include "expressions.hpp"

// The files that make_header writes.
namespace tenon::detail::codegen {

struct HeaderOptions {
  std::string name;  // of the namespace and the files, which must be an identifier
  std::filesystem::path folder;
  bool embeds = false;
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
  const std::u8string path = std::filesystem::absolute(file).generic_u8string();
  return spell(
      "/// From where the weights were written. Elsewhere, call tenon::load with their path.\n"
      "inline void load(tenon::Workspace& ws, const tenon::LoadOptions& options = {}) {\n"
      "  tenon::load(ws, std::filesystem::path(u8",
      string_literal(std::string(path.begin(), path.end())), "), options);\n}\n\n");
}

/// `loader` defines `load`, unless the model has no weights.
inline std::string header_text(const Definitions& model, const std::string& name,
                               const std::string& loader) {
  Texts outputs;
  for (const std::string& output : model.output_names) outputs.push_back("outputs::" + output);
  return spell(
      "// A model as typed expressions, written by Tenon's make_header.\n\n#pragma once\n\n"
      "#include <tenon/io.hpp>\n#include <tenon/tenon.hpp>\n\n"
      "#include <array>\n#include <cstdint>\n#include <filesystem>\n#include <limits>\n"
      "#include <span>\n#include <tuple>\n#include <utility>\n\n"
      "namespace ",
      name, " {\n\n", section("sizes", model.sizes), section("inputs", model.inputs),
      section("variables", model.variables), section("steps", model.steps),
      section("outputs", model.outputs), "inline constexpr std::tuple all_outputs{",
      joined(outputs), "};\n\n", loader,
      "/// A plan for all the outputs.\n"
      "template <tenon::Device D = tenon::Cpu>\n"
      "auto compile(tenon::Workspace& ws, const D& device = {}) {\n",
      "  return tenon::compile<", joined(outputs), ">(ws, device);\n}\n\n}  // namespace ", name,
      "\n");
}

/// The bytes of `from`, as the elements of an array.
inline void write_elements(const std::filesystem::path& from, const std::filesystem::path& to) {
  constexpr std::size_t line = 24;
  ByteSource source(from);
  std::string text;
  for (std::size_t count = 0; const char byte : source.text(0, std::size_t(source.size()), "it")) {
    text.append(std::to_string(static_cast<unsigned char>(byte)));
    text.append(++count % line == 0 ? ",\n" : ",");
  }
  AtomicFile file(to);
  file.write(text + "\n");
  file.commit();
}

/// Writes NAME.hpp; and if there are weights NAME.safetensors, and to embed them NAME.inc. If a
/// header cannot hold the graph, it throws before it writes any.
inline void write_header(const Graph& graph, const Workspace& weights,
                         const HeaderOptions& options) {
  const Definitions model = ExpressionWriter::write(graph);
  const auto path = [&](const char* suffix) { return options.folder / (options.name + suffix); };
  std::filesystem::create_directories(options.folder);
  AtomicFile header(path(".hpp"));
  std::string loader;
  if (!weights.tensors().empty()) {
    const std::filesystem::path file = path(".safetensors");
    save(weights, file);
    if (options.embeds) write_elements(file, path(".inc"));
    loader = options.embeds ? embedded_loader(options.name) : file_loader(file);
  }
  header.write(header_text(model, options.name, loader));
  header.commit();
}

}  // namespace tenon::detail::codegen
