#pragma once

#include <concepts>
#include <string_view>

#include <tenon/ir/schedule.hpp>

namespace TENON_NAMESPACE {
namespace detail {

/// Its `type` is Cpu, which this folder does not know. A template, so that it is looked up late.
template <class Late>
struct DefaultDevice;

/// In place of a Program type: the schedule is known only at run time.
struct RunTimeProgram {};

}  // namespace detail

/// Where plans run. A device is a small value of options. Each plan builds an
/// `Executor<Program>(device, schedule, resource)`, which allocates and compiles all it needs then,
/// and has `run(Frame)`, `run(RemoteCall)`, or both and `offloads(RemoteCall)` to choose. Each
/// `run` may take a StepHook too, which a workload needs. An `attach(schedule, variables)` is
/// called once those exist. A typed plan names its Program, whose schedule is a constant that
/// kernels can be instantiated from. plan/call.hpp has the types of a call.
template <class D>
concept Device = requires(D& copy, const D& device, const detail::Schedule& schedule) {
  copy = D(device);
  { D::name } -> std::convertible_to<std::string_view>;
  { D::scratch_bytes(schedule) } -> std::same_as<detail::Index>;
  typename D::template Executor<detail::RunTimeProgram>;
};

}  // namespace TENON_NAMESPACE
