// One program for every x86-64 processor, which uses AVX2 where there is some. This file is
// compiled with no -m flags, and linked first.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdio>
#include <xsimd/xsimd.hpp>

#include "classifier.hpp"

namespace {

std::unique_ptr<Classifier> make_fastest_classifier(tenon::Workspace& ws) {
  if (xsimd::available_architectures().fma3_avx2 != 0) return make_avx2_classifier(ws);
  return std::make_unique<ClassifierOn<tenon::Cpu>>(ws);
}

}  // namespace

int main() {
  tenon::Workspace ws;
  const auto fastest = make_fastest_classifier(ws);
  ClassifierOn<tenon::Cpu> baseline(ws);  // shares the weights

  std::array<float, 24> sample{};
  for (std::size_t i = 0; i < sample.size(); ++i) sample[i] = std::sin(float(i));
  const auto result = fastest->classify(sample);
  const auto agree = [](float a, float b) { return std::abs(a - b) < 1e-6f; };
  if (!std::ranges::equal(result, baseline.classify(sample), agree)) {
    std::puts("The instruction sets disagree");
    return 1;
  }
  const auto best = std::ranges::max_element(result);
  std::printf("Class %td has a chance of %.3f, computed with %s\n", best - result.begin(),
              double(*best), fastest->instruction_set());
}
