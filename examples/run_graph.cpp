// Runs a graph file, Tenon's or MXNet's, on inputs in .npy files.

#include <tenon/mxnet.hpp>
#include <tenon/workload.hpp>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <filesystem>
#include <fstream>
#include <functional>
#include <map>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "devices.hpp"

namespace {

using namespace tenon;

constexpr const char* usage =
    R"(Usage: run_graph GRAPH.json WEIGHTS --input NAME=FILE.npy ... --output FILE.npy [options]

  GRAPH.json             a graph file of Tenon's, or a symbol file of MXNet's
  WEIGHTS                a .params file, or else safetensors
  --input NAME=FILE.npy  the values and the shape of one input
  --output FILE.npy      where to write the graph's first head
  --device NAME          cpu, opencl, cuda or auto (default: cpu)
  --explain              print the plan's kernels
  --profile              print the time and the GFLOP/s of each kernel
  --dot FILE             draw the graph there, for Graphviz
  --help                 print this
)";

struct Options {
  std::filesystem::path graph;
  std::filesystem::path weights;
  std::map<std::string, std::filesystem::path> inputs;
  std::filesystem::path output;
  std::filesystem::path dot;
  std::string device = "cpu";
  bool explain = false;
  bool profile = false;

  /// Throws std::invalid_argument for a bad command line.
  explicit Options(const std::vector<std::string>& words) {
    std::vector<std::string> files;
    for (auto word = words.begin(); word != words.end(); ++word) {
      const auto value = [&]() -> const std::string& {
        if (word + 1 == words.end()) throw std::invalid_argument(*word + " needs a value");
        return *++word;
      };
      if (*word == "--input") {
        add_input(value());
      } else if (*word == "--output") {
        output = value();
      } else if (*word == "--dot") {
        dot = value();
      } else if (*word == "--device") {
        device = value();
      } else if (*word == "--explain") {
        explain = true;
      } else if (*word == "--profile") {
        profile = true;
      } else if (word->starts_with('-')) {
        throw std::invalid_argument("unknown option " + *word);
      } else {
        files.push_back(*word);
      }
    }
    if (files.size() != 2) throw std::invalid_argument("it takes two files, GRAPH and WEIGHTS");
    graph = files[0];
    weights = files[1];
    if (output.empty() && dot.empty() && !explain && !profile) {
      throw std::invalid_argument("nothing to do without --output");
    }
  }

  void add_input(const std::string& pair) {
    const std::size_t sign = pair.find('=');
    if (sign == std::string::npos) throw std::invalid_argument("--input takes NAME=FILE.npy");
    if (!inputs.emplace(pair.substr(0, sign), pair.substr(sign + 1)).second) {
      throw std::invalid_argument("input '" + pair.substr(0, sign) + "' is given twice");
    }
  }
};

/// Calls `use` with a zero of the C++ type that `element` names.
void with_element(ElementType element, const auto& use) {
  switch (element) {
    case ElementType::float32: return use(float{});
    case ElementType::float64: return use(double{});
    case ElementType::int32: return use(std::int32_t{});
    case ElementType::int64: return use(std::int64_t{});
    case ElementType::uint8: return use(std::uint8_t{});
    case ElementType::boolean: return use(bool{});
  }
}

std::vector<Extent> shape_in(const std::filesystem::path& file) {
  const auto tensor = read_npy<double>(file);
  return {tensor.shape().begin(), tensor.shape().end()};
}

/// The file may hold more than the first head needs.
void load_weights(Workspace& ws, const std::filesystem::path& file) {
  if (file.extension() == ".params") {
    mxnet::load_params(ws, file, {.allow_unexpected = true});
  } else {
    load(ws, file, {.allow_unexpected = true});
  }
}

/// Raises the bound of each size for which an input is too long.
Graph fitted(Graph graph, const Options& options) {
  for (const auto& [name, file] : options.inputs) {
    const GraphNode* input = graph.find_node(name);
    if (input == nullptr || !input->is_variable() ||
        input->get_attr("role").value_or("input") != "input") {
      throw std::runtime_error("the graph has no input '" + name + "'");
    }
    const std::vector<Extent> given = shape_in(file);
    auto length = given.begin();
    for (const Extent& extent : graph.symbol(*input).shape()) {
      if (length == given.end()) break;  // the plan will say that the shape is wrong
      const std::int64_t excess = (length++)->fixed - extent.fixed;
      const std::string size(extent.size_name());
      if (size.empty() || excess / extent.scale <= std::int64_t(graph.bounds().at(size))) continue;
      graph = graph.with_bound(size, std::size_t(excess / extent.scale));
    }
  }
  return graph;
}

Graph translated(const Graph& symbol, const Workspace& weights, const Options& options) {
  std::vector<mxnet::Input> inputs;
  inputs.reserve(options.inputs.size());
  for (const auto& [name, file] : options.inputs) inputs.push_back({name, shape_in(file)});
  return mxnet::translate(symbol, inputs, weights);
}

void feed(WorkloadTensor& input, const Options& options) {
  const auto file = options.inputs.find(input.name());
  if (file == options.inputs.end()) {
    throw std::runtime_error("the graph needs --input " + input.name() + "=FILE.npy");
  }
  with_element(input.element_type(),
               [&]<class T>(T /*zero*/) { input.set(read_npy<T>(file->second)); });
}

void run(const Options& options) {
  Graph written = load_graph(options.graph);
  if (written.outputs().empty()) throw std::runtime_error("the graph has no heads");
  written.set_outputs({written.outputs().front()});

  // MXNet's file may need the weights for its shapes. Tenon's has types to check them against.
  Workspace ws{options.graph.filename().string()};
  if (written.is_mxnet()) load_weights(ws, options.weights);
  const Graph graph =
      written.is_mxnet() ? translated(written, ws, options) : fitted(written, options);
  ExecutionWorkload workload = with_device(options.device, [&](const auto& device) {
    auto plan = compile(graph, ws, device);
    if (options.explain) std::puts(plan.explain().c_str());
    return ExecutionWorkload{std::move(plan)};
  });
  if (!written.is_mxnet()) load_weights(ws, options.weights);

  if (!options.dot.empty() && !(std::ofstream(options.dot) << graph.to_dot() << std::flush)) {
    throw std::runtime_error("cannot write " + options.dot.string());
  }
  for (std::size_t i = 0; i < workload.inputs().size(); ++i) feed(workload.input(i), options);
  workload.run_once();
  if (!options.output.empty()) {
    const WorkloadTensor& head = workload.output();
    with_element(head.element_type(),
                 [&]<class T>(T /*zero*/) { write_npy(options.output, head.value<T>()); });
  }
  if (options.profile) {  // a second pass, since the first one warms the caches
    Profiler profiler;
    workload.set_executor(std::ref(profiler));
    workload.run_once();
    std::fputs(profiler.report().c_str(), stdout);
  }
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (std::ranges::find(words, "--help") != words.end()) {
    std::fputs(usage, stdout);
  } else {
    run(Options(words));
  }
  return 0;
} catch (const std::invalid_argument& error) {
  std::fprintf(stderr, "run_graph: %s\n\n%s", error.what(), usage);
  return 2;
} catch (const std::exception& error) {
  std::fprintf(stderr, "run_graph: %s\n", error.what());
  return 1;
}
