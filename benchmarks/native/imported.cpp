// ONNX models as Graphs, for the onnx_* cases.

#include <tenon/onnx.hpp>

#include <cstddef>
#include <cstdint>
#include <nlohmann/json.hpp>
#include <span>
#include <string>
#include <vector>

#include "entry.hpp"
#include "repeat.hpp"

namespace benchmarks {
namespace {

/// The description is that of entrants/tenon.py.
class Imported : public Entry {
 public:
  explicit Imported(const Setup& setup)
      : model_(nlohmann::json::parse(setup.description)), plan_(graph(), ws, setup.device()) {
    for (std::size_t i = 0; const nlohmann::json& input : model_.at("inputs")) {
      const auto& name = input.at("name").get_ref<const std::string&>();
      const auto count = input.at("count").get<std::size_t>();
      void* const data = setup.inputs[i++];
      if (input.at("type") == "int64") {
        feeds_.emplace_back(name, std::span(static_cast<const std::int64_t*>(data), count));
      } else {
        feeds_.emplace_back(name, std::span(static_cast<const float*>(data), count));
      }
    }
  }

  const void* run(long calls) override {
    repeat(calls - 1, [&] { plan_(feeds_); });
    return plan_(feeds_).get<float>().data();
  }

 private:
  tenon::Graph graph() {
    tenon::OnnxOptions options;
    for (const nlohmann::json& input : model_.at("inputs")) {
      const auto shape = input.at("shape").get<std::vector<std::int64_t>>();
      options.shapes[input.at("name").get<std::string>()].assign(shape.begin(), shape.end());
    }
    for (const auto& [name, value] : model_.at("constants").items()) {
      options.constants[name] = {value.get<double>()};
    }
    return tenon::load_onnx(model_.at("path").get<std::string>(), ws, options);
  }

  nlohmann::json model_;
  tenon::GraphPlan<tenon::Cpu> plan_;
  std::vector<tenon::GraphInput> feeds_;
};

}  // namespace

#pragma GCC visibility push(default)
extern "C" Entry* make_onnx(const Setup* setup) { return new Imported(*setup); }
#pragma GCC visibility pop

}  // namespace benchmarks
