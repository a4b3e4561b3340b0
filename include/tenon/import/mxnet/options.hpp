#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include <tenon/graph/node.hpp>
#include <tenon/graph/spelling.hpp>
#include <tenon/import/common/symbols.hpp>

namespace TENON_NAMESPACE::detail::importing::mx {

/// Runs `work`, and puts the name of `node` on any GraphError.
void blaming(const GraphNode& node, const auto& work) {
  try {
    work();
  } catch (const GraphError& error) {
    node.reject(error.what());
  }
}

/// The attributes of a node, which MXNet writes as Python's text for them. Reading one crosses it
/// off, so those that are left are the ones that nothing has honoured. "None" counts as absent, and
/// one that is read with no default is required.
class Options : public ReadKeys {
 public:
  explicit Options(const TextMap& all) : all_(&all) {}

  bool has(std::string_view key) const { return text_at(*all_, key).value_or("None") != "None"; }

  std::string_view text(std::string_view key) {
    require(has(key), "it needs '", key, "'");
    cross_off(key);
    return all_->find(key)->second;
  }

  std::string_view text(std::string_view key, std::string_view otherwise) {
    return has(key) ? text(key) : otherwise;
  }

  /// One of `supported`, by default the first.
  std::string_view choice(std::string_view key, std::initializer_list<std::string_view> supported) {
    const std::string_view value = text(key, *supported.begin());
    if (std::ranges::find(supported, value) == supported.end()) unsupported(key);
    return value;
  }

  bool flag(std::string_view key, bool otherwise = false) {
    Scanner in(text(key, otherwise ? "1" : "0"));
    const std::optional<Index> value = in.whole(in.integer());
    if (value != 0 && value != 1) malformed(key, "a truth value");
    return value == 1;
  }

  double real(std::string_view key) {
    const std::optional<double> value = parse_real(text(key));
    if (!value) malformed(key, "a number");
    return *value;
  }

  double real(std::string_view key, double otherwise) { return has(key) ? real(key) : otherwise; }

  Index integer(std::string_view key) {
    require(has(key), "it needs '", key, "'");
    const Extents values = integers(key);
    if (values.size() != 1) malformed(key, "one integer");
    return values[0].fixed;
  }

  Index integer(std::string_view key, Index otherwise) {
    return has(key) ? integer(key) : otherwise;
  }

  Index count(std::string_view key, Index most = INT32_MAX) {
    const Index value = integer(key);
    require(value > 0 && value <= most, "'", key, "' must be from 1 to ", most, "; got ", value);
    return value;
  }

  /// A tuple, a list or one number, in which None may stand for an item. Empty if it is absent.
  std::vector<std::optional<Index>> optional_integers(std::string_view key) {
    using Item = std::optional<Index>;
    Scanner in(text(key, "()"));
    const auto items = in.whole(in.one_or_more<Item>([&in]() -> std::optional<Item> {
      if (in.take("None")) return std::make_optional<Item>();
      // MXNet's own are of 32 bits, which also keeps the product of two within an Index.
      const Item value = in.integer();
      if (!value || !std::in_range<std::int32_t>(*value)) return std::nullopt;
      return std::make_optional(value);
    }));
    if (!items) malformed(key, "made of 32-bit integers");
    return *items;
  }

  Extents integers(std::string_view key) {
    Extents values;
    for (const std::optional<Index>& item : optional_integers(key)) {
      if (!item) malformed(key, "a tuple of integers");
      values.emplace_back(*item);
    }
    return values;
  }

  /// One number for each of `count` axes.
  Extents per_axis(std::string_view key, std::size_t count, Index otherwise) {
    Extents values = integers(key);
    if (values.empty()) values.assign(count, otherwise);
    require(values.size() == count, "'", key, "' must have ", count, " numbers");
    return values;
  }

  /// The attribute "dtype". Tenon has no 16-bit tensors, and computes those in float.
  ElementType element(ElementType otherwise = ElementType::float32) {
    using enum ElementType;
    static constexpr std::pair<std::string_view, ElementType> known[] = {
        {"float32", float32}, {"float16", float32}, {"bfloat16", float32}, {"float64", float64},
        {"int32", int32},     {"int64", int64},     {"uint8", uint8},      {"bool", boolean}};
    if (!has("dtype")) return otherwise;
    for (const auto& [name, type] : known) {
      if (name == text("dtype")) return type;
    }
    unsupported("dtype");
  }

  /// The type that a variable was declared with, by MXNet's number for it.
  ElementType declared_element() {
    using enum ElementType;
    switch (integer("__dtype__", 0)) {
      case 1: return float64;
      case 3: return uint8;
      case 4: return int32;
      case 5: unsupported("__dtype__");  // int8
      case 6: return int64;
      case 7: return boolean;
      default: return float32;
    }
  }

  void require_off(std::string_view key) {
    if (flag(key)) unsupported(key);
  }

  void require_all_read() const {
    for (const auto& [key, value] : *all_) {
      if (!was_read(key) && has(key) && !is_annotation(key)) unsupported(key);
    }
  }

  [[noreturn]] void unsupported(std::string_view key) const {
    refuse(in_quotes(key), " = ", in_quotes(all_->find(key)->second), " is not supported");
  }

 private:
  /// Notes for MXNet's trainer and executor, which any node may carry. Before 0.9 they had no
  /// underscores around them, and could follow the name of an operand.
  static bool is_annotation(std::string_view key) {
    for (const std::string_view hint :
         {"ctx_group", "lr_mult", "wd_mult", "force_mirroring", "mirror_stage", "profiler_scope",
          "cudnn_off", "cudnn_tune", "workspace"}) {
      if (key.ends_with(hint)) return true;
    }
    return is_note(key);
  }

  [[noreturn]] void malformed(std::string_view key, std::string_view kind) const {
    refuse("'", key, "' must be ", kind, "; got ", in_quotes(all_->find(key)->second));
  }

  const TextMap* all_;
};

}  // namespace TENON_NAMESPACE::detail::importing::mx
