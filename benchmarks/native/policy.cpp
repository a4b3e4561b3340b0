// An ONNX model as the typed header that tenon_add_model writes.

#include "policy.hpp"

#include <tuple>

#include "entry.hpp"
#include "repeat.hpp"

namespace benchmarks {
namespace {

namespace in = policy::inputs;

struct Policy : Entry {
  explicit Policy(const Setup& given) : setup(given), plan(policy::compile(ws, given.device())) {
    policy::load(ws);
  }

  const void* run(long calls) override {
    repeat(calls, [&] {
      plan(in::observation = span_for<in::observation>(setup.inputs[0]),
           in::h = span_for<in::h>(setup.inputs[1]), in::c = span_for<in::c>(setup.inputs[2]),
           tenon::into<0>(span_for<std::get<0>(policy::all_outputs)>(setup.output)));
    });
    return setup.output;
  }

  Setup setup;
  decltype(policy::compile(ws)) plan;
};

}  // namespace

#pragma GCC visibility push(default)
extern "C" Entry* make_onnx_policy_typed(const Setup* setup) { return new Policy(*setup); }
#pragma GCC visibility pop

}  // namespace benchmarks
