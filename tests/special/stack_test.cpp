#include <tenon/tenon.hpp>

#include <catch2/catch_test_macros.hpp>

#include <cstddef>
#include <utility>
#include <vector>

#if __has_include(<pthread.h>)
#include <pthread.h>

namespace {

using namespace tenon;

constexpr auto x = input<"x", float, upto<64>, 1024>;
constexpr auto y = nn::linear<"out", 1536>(nn::linear<"in", 1280>(x));
constexpr auto maps = nn::conv2d<"c", 6, 3, nn::Conv{.padding = 1}>(reshape<-1, 6, 16, 16>(y));
constexpr auto step = [](auto total, auto map) { return std::pair{tanh(total + map), map}; };
constexpr auto loss = mean(square(scan<1>(step, sum<1>(maps), maps).carry));

struct Outcome {
  std::size_t model_bytes;
  float before;
  float after;
};

void* train_twice(void* outcome) {
  Workspace ws;
  auto train = compile<optim::sgd(loss)>(ws);
  const std::vector<float> rows(std::size_t{3} * 1024, 1);
  *static_cast<Outcome*>(outcome) = {
      (ws.value("in.weight").size() + ws.value("out.weight").size()) * sizeof(float),
      train(x = rows).item(), train(x = rows).item()};
  return nullptr;
}

}  // namespace

TEST_CASE("a 12 MB model is built and trained on a 256 KB stack") {
  pthread_attr_t attributes;
  REQUIRE(pthread_attr_init(&attributes) == 0);
  REQUIRE(pthread_attr_setstacksize(&attributes, std::size_t{256} << 10) == 0);
  // A frame larger than the guard could step over it unnoticed.
  REQUIRE(pthread_attr_setguardsize(&attributes, std::size_t{64} << 20) == 0);
  Outcome outcome{};
  pthread_t thread{};
  REQUIRE(pthread_create(&thread, &attributes, train_twice, &outcome) == 0);
  REQUIRE(pthread_join(thread, nullptr) == 0);
  pthread_attr_destroy(&attributes);
  CHECK(outcome.model_bytes >= std::size_t{12} << 20);
  CHECK(outcome.after < outcome.before);
}
#else
TEST_CASE("a 12 MB model is built and trained on a 256 KB stack") { SKIP("it needs pthreads"); }
#endif
