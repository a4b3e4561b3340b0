#pragma once

#include <memory>

#include <tenon/core/pmr.hpp>
#include <tenon/cpu/launch.hpp>

namespace TENON_NAMESPACE::detail::cpu {

struct TeamOptions {
  int threads;
  bool flush_denormals;
};

/// What a plan's kernels use besides their operands.
class KernelResources {
 public:
  /// Each thread gets `scratch_bytes` or more. `derivations` has one for each kernel.
  TENON_LIGHT KernelResources(const Schedule& schedule, const TeamOptions& options,
                              Index scratch_bytes, ListView<Derivation> derivations,
                              pmr::memory_resource& resource);

  /// Makes room for derived weights, and for histories to slide in. Where there is none, kernels do
  /// without.
  void attach(const Schedule& schedule, ListView<std::shared_ptr<Variable>> variables) const;

 protected:
  /// The part of `attach` that is for weights.
  void reserve_copies(const Schedule& schedule,
                      ListView<std::shared_ptr<Variable>> variables) const;

  const Team& team() const { return team_; }

  TENON_INLINE Launch launch_of(const Frame& frame, const Step& step,
                                const StepOperand* operands) const {
    return {frame, frame.schedule.kernels[step.kernel], operands, derivations_[step.kernel], team_};
  }

 private:
  Team team_;
  Allocation scratch_;
  Vector<Derivation> derivations_;
};

}  // namespace TENON_NAMESPACE::detail::cpu
