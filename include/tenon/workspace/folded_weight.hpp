#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tenon/workspace/tensor_table.hpp>

namespace tenon::common_detail {
inline std::mutex folded_weights_mutex;
}  // namespace tenon::common_detail

namespace TENON_NAMESPACE::detail {

/// How a weight or a bias that fold_batch_norm made derives from the originals.
struct Folding {
  /// A variable, or if it has no name a number.
  struct Operand {
    std::string name;
    double number;
  };

  static constexpr std::size_t operands_of_a_norm = 5;

  Index groups = 0;  // of a transposed convolution, for its weight
  /// The layer's own weight or bias, and then each norm's mean, variance, gain, shift and eps.
  std::vector<Operand> operands;

  bool suits(const TensorInfo& type) const {
    const Shape& shape = type.shape;
    return is_floating(type.element) && shape.rank > 0 && shape.is_static() &&
           operands.size() % operands_of_a_norm == 1 &&
           (groups == 0 || (groups > 0 && shape.rank > 1 && shape[0].fixed >= groups &&
                            shape[0].fixed % groups == 0));
  }
};

/// The formula of such a copy, by which it follows the originals in any Workspace that holds both.
class FoldedWeight final : public Formula,
                           public Watcher,
                           public std::enable_shared_from_this<FoldedWeight> {
 public:
  /// `folding` must suit the type.
  FoldedWeight(std::string name, const TensorInfo& type, Folding folding)
      : name_(std::move(name)), type_(type), folding_(std::move(folding)) {}

  const Folding& folding() const { return folding_; }

  /// Has the copy follow its originals, from when `table` holds them all.
  void follow_in(TensorTable& table) && {
    const std::string key = key_of(name_);
    table.watch(key, std::make_shared<FoldedWeight>(std::move(*this)));
  }

  /// Whether the variable `name` will be computed from originals in `table` once it is declared.
  static bool awaits_declaration(const TensorTable& table, std::string_view name) {
    const auto* found = table.watchers.find(key_of(name));
    return found != nullptr && *found &&
           static_cast<const FoldedWeight&>(**found).has_originals_in(table);
  }

  bool has_originals_in(const TensorTable& table) const {
    const Index groups = folding_.groups;
    const Index channels = groups > 0 ? groups * type_.shape[1].fixed : type_.shape[0].fixed;
    const TensorInfo statistic{type_.element, Shape::of({channels})};
    return std::ranges::all_of(folding_.operands, [&](const Folding::Operand& operand) {
      if (operand.name.empty()) return true;
      const Entry* entry = table.find(operand.name);
      return entry != nullptr && entry != table.find(name_) && !entry->variable->has_formula() &&
             entry->variable->type == (&operand == folding_.operands.data() ? type_ : statistic);
    });
  }

  std::uint64_t version() const override {
    std::uint64_t total = 1;
    for (const auto& original : originals_) {
      if (original == nullptr) continue;
      if (original->is_borrowed()) return unknown;
      original->read();  // which may fetch it from an accelerator, and so write it
      total += original->version();
    }
    return total;
  }

  bool lacks_a_source() const override {
    return std::ranges::any_of(
        originals_, [](const auto& original) { return original && original->lacks_value(); });
  }

  bool evaluate(void* value) const override {
    return visit_floating(type_.element,
                          [&]<class T>(T /*zero*/) { return fill(static_cast<T*>(value)); });
  }

  /// Originals that have only their first values do not replace a copy that has been given one.
  bool notify(const TensorTable& table) override {
    const Entry* folded = table.find(name_);
    if (folded == nullptr) return false;
    // Workspaces on several threads may share the variables.
    const std::scoped_lock lock(common_detail::folded_weights_mutex);
    Variable& copy = *folded->variable;
    if (copy.has_formula() || copy.is_followed || copy.type != type_) return true;
    if (!has_originals_in(table)) return false;
    bool keeps_value = !copy.has_first_value();
    for (std::size_t i = 0; const Folding::Operand& operand : folding_.operands) {
      auto& original = originals_[i++];
      if (operand.name.empty()) continue;
      original = table.find(operand.name)->variable;
      original->is_followed = true;
      keeps_value = keeps_value && original->has_first_value();
    }
    copy.follow(shared_from_this(), keeps_value);
    return true;
  }

 private:
  static std::string key_of(std::string_view name) { return std::string("fold ").append(name); }

  template <class T>
  double element(std::size_t operand, Index i) const {
    const auto& original = originals_[operand];
    return original ? double(static_cast<const T*>(original->read())[i])
                    : folding_.operands[operand].number;
  }

  /// Writes only what differs, since other threads may be reading a value that is up to date.
  template <class T>
  bool fill(T* values) const {
    const Shape& shape = type_.shape;
    if (shape.largest_volume() == 0) return false;  // it may still have 2^48 rows
    const Index rows = folding_.groups > 0 ? shape[0].fixed * shape[1].fixed : shape[0].fixed;
    const Index length = shape.largest_volume() / rows;
    bool has_changed = false;
    for (Index row = 0; row < rows; ++row) {
      const Index c = channel_of(row);
      double scale = 1;
      double bias = shape.rank == 1 ? element<T>(0, row) : 0;
      for (std::size_t at = 1; at < originals_.size(); at += Folding::operands_of_a_norm) {
        const auto part = [&](std::size_t i) { return element<T>(at + i, c); };
        const double own = part(2) / std::sqrt(part(1) + part(4));
        scale *= own;
        bias = (bias - part(0)) * own + part(3);
      }
      for (Index at = row * length; at < (row + 1) * length; ++at) {
        const T next = T(shape.rank == 1 ? bias : element<T>(0, at) * scale);
        if (to_bits(next, type_.element) == to_bits(values[at], type_.element)) continue;
        values[at] = next;
        has_changed = true;
      }
    }
    return has_changed;
  }

  /// The rows of a transposed layer's weight are [group, input, output], and any other's [output].
  Index channel_of(Index row) const {
    if (folding_.groups == 0) return row;
    const Index inputs = type_.shape[0].fixed / folding_.groups;
    const Index outputs = type_.shape[1].fixed;
    return row / (inputs * outputs) * outputs + row % outputs;
  }

  std::string name_;
  TensorInfo type_;
  Folding folding_;
  std::vector<std::shared_ptr<Variable>> originals_{folding_.operands.size()};  // by operand
};

}  // namespace TENON_NAMESPACE::detail
