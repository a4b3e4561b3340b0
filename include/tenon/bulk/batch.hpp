#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include <tenon/bulk/model.hpp>
#include <tenon/bulk/tensors.hpp>

namespace TENON_NAMESPACE::detail::bulk {

/// The caller's tensors for a model, checked, and cut into chunks of nearly equal size.
class Batch {
 public:
  /// One lane's copy of a chunk's inputs.
  struct Staging {
    std::vector<std::vector<std::uint64_t>> memory;
    std::vector<GraphInput> inputs;
  };

  /// There are at least as many chunks as `devices`, if there are rows enough.
  Batch(const Model& model, std::span<const BulkInput> inputs, std::span<const BulkOutput> outputs,
        Index devices)
      : model_(model), solver_(model.inputs.solver("input")) {
    match(inputs, outputs);
    solver_.lift_bound(model.rows);
    const Sizes n = solver_.solve(inputs_);
    if (!model.rows.empty()) rows_ = n[slot_of_size(model.inputs.table.rules, model.rows)];
    if (rows_ > model.bound && !model.obstacle.empty()) {
      fail<GraphError>(concatenate("the model takes at most ", model.bound,
                                   " rows, and cannot be run on ", rows_,
                                   " in parts: ", model.obstacle));
    }
    for (std::size_t i = 0; i < outputs_.size(); ++i) {
      const SizedType& type = model.outputs[i];
      if (Fit(type.element, type.shape.at(n)).takes(outputs_[i])) continue;
      solver_.reject(outputs_[i], type, concatenate("output ", i));
    }
    if (rows_ < model.least_rows)
      fail<DataError>(
          concatenate("the model needs at least ", model.least_rows, " rows; got ", rows_));
    require_separate_outputs();
    if (model.obstacle.empty() && rows_ > 0)
      chunks_ = std::max((rows_ - 1) / model.bound + 1, std::min(rows_, devices));
  }

  Index chunks() const { return chunks_; }

  /// The first row of a chunk, or the end of the last.
  Index start_of(Index chunk) const {
    return rows_ / chunks_ * chunk + std::min(chunk, rows_ % chunks_);
  }

  void read(Index chunk, Staging& staging) const {
    staging.memory.resize(inputs_.size());
    staging.inputs.clear();
    SizeSolver solver = solver_;
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      const std::string& name = model_.inputs.names[i];
      const SizedType& type = model_.inputs.types[i];
      const Region part = part_of(inputs_[i], type, chunk, solver);
      auto& memory = staging.memory[i];
      memory.resize(std::size_t(part.bytes) / sizeof memory[0] + 1);
      part.copy_to(memory.data());
      visit_element(type.element, [&]<class T>(T /*zero*/) {
        staging.inputs.emplace_back(name, TensorView<T>(reinterpret_cast<const T*>(memory.data()),
                                                        dims_of(type, rows_in(chunk), solver)));
      });
    }
  }

  /// An output with no rows is the same for every chunk, and is taken from the first.
  void write(Index chunk, const GraphResults& results) const {
    SizeSolver solver = solver_;
    for (std::size_t i = 0; i < outputs_.size(); ++i) {
      const SizedType& type = model_.outputs[i];
      if (chunk > 0 && dims_of(type, 0, solver).volume() > 0) continue;
      const Region part = part_of(outputs_[i], type, chunk, solver);
      visit_element(type.element, [&]<class T>(T /*zero*/) {
        Region{results.get<T>(i).data(), part.bytes}.copy_to(const_cast<void*>(part.data));
      });
    }
  }

 private:
  Index rows_in(Index chunk) const { return start_of(chunk + 1) - start_of(chunk); }

  /// Lanes share the batch, so each works on a copy of its solver.
  Dims dims_of(const SizedType& type, Index rows, SizeSolver& solver) const {
    return type.shape.at(model_.rows.empty() ? solver.sizes() : solver.set(model_.rows, rows));
  }

  Region part_of(const Argument& whole, const SizedType& type, Index chunk,
                 SizeSolver& solver) const {
    const auto bytes = [&](Index rows) {
      return dims_of(type, rows, solver).volume() * bytes_of(type.element);
    };
    const Index skipped = chunk == 0 ? 0 : bytes(start_of(chunk)) - bytes(0);
    return {static_cast<const std::byte*>(whole.data) + skipped, bytes(rows_in(chunk))};
  }

  void match(std::span<const BulkInput> inputs, std::span<const BulkOutput> outputs) {
    for (const BulkInput& input : inputs) {
      if (std::ranges::count(model_.inputs.names, input.name_) == 0) {
        fail<DataError>(concatenate("the model has no input '", input.name_, "'"));
      }
    }
    for (const std::string& wanted : model_.inputs.names) {
      const auto count = std::ranges::count(inputs, wanted, &BulkInput::name_);
      if (count != 1)
        fail<DataError>(
            concatenate("input '", wanted, count == 0 ? "' is missing" : "' is given twice"));
      inputs_.push_back(std::ranges::find(inputs, wanted, &BulkInput::name_)->memory_);
    }
    if (outputs.size() != model_.outputs.size()) {
      fail<DataError>(concatenate("the model has ", model_.outputs.size(),
                                  " outputs, and memory is given for ", outputs.size()));
    }
    for (const BulkOutput& output : outputs) outputs_.push_back(output.memory_);
  }

  /// Chunks run in any order, so one's result could replace another's input.
  void require_separate_outputs() const {
    for (std::size_t i = 0; i < outputs_.size(); ++i) {
      const auto overlaps = [&](const Argument& other) {
        return region_of(outputs_[i]).overlaps(region_of(other));
      };
      if (std::ranges::any_of(inputs_, overlaps) ||
          std::ranges::any_of(std::span(outputs_).first(i), overlaps)) {
        fail<DataError>(concatenate("output ", i, " overlaps an input or another output"));
      }
    }
  }

  const Model& model_;
  SizeSolver solver_;
  std::vector<Argument> inputs_;  // in the model's order
  std::vector<Argument> outputs_;
  Index rows_ = 0;
  Index chunks_ = 1;
};

}  // namespace TENON_NAMESPACE::detail::bulk
