#include <tenon/tenon.hpp>

#include <catch2/catch_test_macros.hpp>

#include <cstddef>
#include <vector>

#if __has_include(<pthread.h>)
#include <pthread.h>

namespace {

using namespace tenon;

constexpr auto x = input<"x", float, upto<64>, 1024>;
constexpr auto y = nn::linear<"out", 1536>(nn::linear<"in", 1280>(x));
constexpr auto loss = mean(square(y));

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
