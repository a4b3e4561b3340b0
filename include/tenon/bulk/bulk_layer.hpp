#pragma once

#include <filesystem>
#include <memory>
#include <utility>
#include <vector>

#include <tenon/bulk/dev_context.hpp>

namespace TENON_NAMESPACE {

/// A model package, bound to the caller's tensors and to a context's devices.
class BulkLayer {
 public:
  DevContext::Seconds time_limit = DevContext::default_time_limit;

  /// Registers the package, and checks the tensors against it. They must outlive each run. If it
  /// throws, the layer is as it was.
  void configure(std::vector<BulkInput> inputs, std::vector<BulkOutput> outputs,
                 const std::filesystem::path& binary_path, const DevContext& dev_context) {
    auto binding =
        std::make_unique<Binding>(std::move(inputs), std::move(outputs), binary_path, dev_context);
    binding->check();
    binding_ = std::move(binding);
  }

  /// `configure` has compiled all that a run needs, so this only checks that it was called.
  void prepare() const { bound(); }

  /// Runs all rows of the inputs through the package, and returns when the outputs are written.
  void run() {
    Binding& binding = bound();
    binding.context.request_run(binding.id, binding.inputs, binding.outputs, time_limit);
  }

 private:
  struct Binding {
    Binding(std::vector<BulkInput> own_inputs, std::vector<BulkOutput> own_outputs,
            const std::filesystem::path& path, const DevContext& devices)
        : inputs(std::move(own_inputs)),
          outputs(std::move(own_outputs)),
          context(devices),
          id(context.register_model(path)) {}
    Binding(const Binding&) = delete;
    Binding& operator=(const Binding&) = delete;
    ~Binding() { context.take(id); }

    void check() const { const detail::bulk::Batch batch(*context.find(id), inputs, outputs, 1); }

    std::vector<BulkInput> inputs;
    std::vector<BulkOutput> outputs;
    DevContext context;
    ModelId id;
  };

  Binding& bound() const {
    if (!binding_) detail::fail<Error>("a BulkLayer was used before being configured");
    return *binding_;
  }

  std::unique_ptr<Binding> binding_;
};

}  // namespace TENON_NAMESPACE
