// From JSON to a plan and, if that is small, to its results. Seed it with graph files.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <iterator>
#include <nlohmann/json.hpp>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include <tenon/graph.hpp>
#include <tenon/graph/json/limits.hpp>

extern "C" std::size_t LLVMFuzzerMutate(unsigned char* data, std::size_t size, std::size_t room);

namespace {

using namespace tenon;
using nlohmann::json;

bool is_small(const detail::Schedule& schedule) {
  constexpr detail::Index most = 4096;
  detail::Index trips = 1;
  for (const detail::Loop& loop : schedule.loops) {
    trips = std::min(most, trips * std::clamp(loop.trips.at(schedule.bounds()), {1}, most));
  }
  return trips < most &&
         std::ranges::all_of(
             schedule.types,
             [](const detail::SizedType& type) { return type.shape.largest_volume() <= most; });
}

/// Each input has a heap block of its exact size, so that a read past its end shows.
void run(const Graph& graph, const detail::Schedule& schedule, detail::Sizes n) {
  std::vector<std::vector<std::byte>> memory;
  std::vector<GraphInput> feeds;
  for (int id = 0; id < schedule.buffers.size(); ++id) {
    if (schedule.buffers[id].storage != detail::Storage::input) continue;
    const detail::SizedType& type = schedule.type(id);
    if (std::ranges::any_of(type.shape, [n](const auto& length) { return length.at(n) < 0; }))
      return;
    const auto bytes = std::size_t(type.shape.volume_at(n) * detail::bytes_of(type.element));
    const void* const data = memory.emplace_back(bytes).data();
    detail::visit_element(type.element, [&]<class T>(T /*zero*/) {
      feeds.emplace_back(schedule.name(id),
                         TensorView<T>(static_cast<const T*>(data), type.shape.at(n)));
    });
  }
  Workspace ws;
  auto plan = compile(graph, ws);
  plan(feeds);
}

/// Changes one node, since nearly any change of a byte only breaks the JSON.
void mutate_node(json& root, std::minstd_rand& random) {
  constexpr const char* values[] = {"0",
                                    "1",
                                    "-1",
                                    "2",
                                    "3",
                                    "-2",
                                    "7",
                                    "()",
                                    "(0, 0)",
                                    "(1, 2)",
                                    "(2, 1, 0)",
                                    "(3, -1)",
                                    "1048576",
                                    "2147483647",
                                    "4294967296",
                                    "9223372036854775807",
                                    "-9223372036854775808",
                                    "upto<4>",
                                    "upto<4> - 1",
                                    "(upto<4>, 2)",
                                    "2 * upto<4> + 1",
                                    "nan",
                                    "0.5",
                                    "inf",
                                    "text"};
  const auto any_of = [&random](auto& range) -> auto& {
    return *std::next(std::begin(range), std::ptrdiff_t(random() % std::size(range)));
  };
  json& nodes = root.at("nodes");
  if (nodes.empty()) return;
  const json edge{random() % nodes.size(), random() % 16 / 15};
  const json& other = any_of(nodes);
  json& node = any_of(nodes);
  json& attrs = node["attrs"];
  json& inputs = node["inputs"];
  switch (random() % 10) {
    case 0: node["op"] = other.at("op"); break;
    case 1: inputs.push_back(edge); break;
    case 2: root["heads"].push_back(edge); break;
    case 3: attrs.update(other.at("attrs")); break;
    case 4:
    case 5: (inputs.empty() ? inputs : any_of(inputs)) = edge; break;
    case 6:
    case 7: (attrs.empty() ? attrs["axis"] : any_of(attrs)) = any_of(values); break;
    default:
      if (attrs.empty()) break;
      auto& text = any_of(attrs).get_ref<std::string&>();
      if (const auto at = text.find_first_of("0123456789", random() % (text.size() + 1));
          at != std::string::npos) {
        text.replace(at, 1, any_of(values));
      }
  }
}

}  // namespace

extern "C" std::size_t LLVMFuzzerCustomMutator(unsigned char* data, std::size_t size,
                                               std::size_t room, unsigned seed) {
  std::minstd_rand random(seed);
  try {
    json root = detail::JsonLimits<>::parse({reinterpret_cast<const char*>(data), size});
    mutate_node(root, random);
    const std::string text = root.dump();
    if (random() % 8 != 0 && text.size() <= room) {
      std::ranges::copy(text, data);
      return text.size();
    }
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): left to the byte mutator
  }
  return LLVMFuzzerMutate(data, size, room);
}

extern "C" int LLVMFuzzerTestOneInput(const unsigned char* data, std::size_t size) try {
  Graph graph = Graph::from_json({reinterpret_cast<const char*>(data), size});
  const std::string text = graph.to_json();
  try {
    if (Graph::from_json(text).to_json() != text) std::abort();
  } catch (const GraphError&) {
    std::abort();
  }
  if (size % 3 == 0) graph = inline_calls(graph);
  const auto schedule = detail::schedule_of(detail::value_graph(graph));
  if (is_small(schedule)) {
    detail::SizeSolver solver(schedule);
    for (const detail::SizeRule& rule : schedule.size_rules) {
      if (rule.kind != detail::SizeRule::chosen) continue;
      const detail::Index bound = rule.extent.bound;
      solver.set(rule.extent.size_name(), size % 2 == 0 ? bound : std::min(rule.least, bound));
    }
    run(graph, schedule, solver.sizes());
  }
  return 0;
} catch (const tenon::Error&) {
  return 0;
}
