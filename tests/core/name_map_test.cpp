#include <tenon/core/name_map.hpp>

#include <map>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include <catch2/catch_test_macros.hpp>

using tenon::detail::NameMap;

TEST_CASE("a NameMap agrees with std::map, and keeps the order of arrival") {
  std::mt19937 random(1);
  NameMap<int> map;
  std::map<std::string, int> expected;
  std::vector<std::string> order;
  for (int step = 0; step < 2000; ++step) {
    const std::string name = std::to_string(random() % 700).substr(1);
    REQUIRE((map.find(name) != nullptr) == expected.contains(name));
    if (!expected.contains(name)) order.push_back(name);
    REQUIRE((map[name] += step) == (expected[name] += step));
  }
  std::vector<std::string> listed;
  for (const auto& [name, value] : map) {
    CHECK(value == expected.at(listed.emplace_back(name.view())));
  }
  CHECK(listed == order);
}

TEST_CASE("a NameMap that was moved from is empty, and can be filled again") {
  NameMap<int> map;
  map["a"] = 1;
  const NameMap<int> taken = std::move(map);
  CHECK(*taken.find("a") == 1);
  // NOLINTNEXTLINE(bugprone-use-after-move, clang-analyzer-cplusplus.Move)
  CHECK(map.find("a") == nullptr);
  CHECK(map["a"] == 0);
}
