#pragma once

#include <tenon/tenon.hpp>

#include <memory>
#include <span>

inline constexpr auto features = tenon::input<"features", float, 24>;
inline constexpr auto chances = tenon::softmax(tenon::nn::linear<"fc", 10>(features));

/// The model, whichever instructions it runs on.
class Classifier {
 public:
  virtual ~Classifier() = default;

  /// The result is valid until the next call.
  virtual std::span<const float> classify(std::span<const float> sample) = 0;

  virtual const char* instruction_set() const = 0;
};

/// `tenon::Cpu` names another type under each set of -m flags, and so does `ClassifierOn<Cpu>`.
/// A class that merely had a `Plan<Cpu, ...>` member would have two definitions under one name.
template <class Device>
class ClassifierOn;

template <class Arch>
class ClassifierOn<tenon::BasicCpu<Arch>> final : public Classifier {
 public:
  explicit ClassifierOn(tenon::Workspace& ws) : plan_(ws) {}

  std::span<const float> classify(std::span<const float> sample) override {
    const auto result = plan_(features = sample);
    return {result.data(), result.size()};
  }

  const char* instruction_set() const override { return Arch::name(); }

 private:
  tenon::Plan<tenon::BasicCpu<Arch>, chances> plan_;
};

/// Only for a processor with AVX2 and FMA.
std::unique_ptr<Classifier> make_avx2_classifier(tenon::Workspace& ws);
