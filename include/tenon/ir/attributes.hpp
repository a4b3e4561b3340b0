#pragma once

#include <bit>
#include <concepts>
#include <initializer_list>
#include <string_view>
#include <type_traits>

#include <tenon/core/element.hpp>
#include <tenon/core/extent.hpp>
#include <tenon/core/hash.hpp>
#include <tenon/core/shape.hpp>
#include <tenon/core/text.hpp>
#include <tenon/core/vector.hpp>

namespace TENON_NAMESPACE {
namespace detail {
class Attributes;
}

/// One setting of a node: a key with a number, a list of integers or extents, or a string.
class NodeAttribute {
 public:
  constexpr NodeAttribute() = default;

  /// A list of integers or extents: `{"axes", {0, 2}}`.
  constexpr NodeAttribute(std::string_view key, std::initializer_list<Extent> values)
      : key_(key), integers_(values) {}

  /// A list of integers or extents, from a range.
  constexpr NodeAttribute(std::string_view key, detail::ListView<Extent> values)
      : key_(key), integers_(values) {}

  /// One integer or extent: `{"axis", 1}`.
  constexpr NodeAttribute(std::string_view key, Extent value) : key_(key), integers_{value} {}

  /// A real number: `{"eps", 1e-5}`.
  constexpr NodeAttribute(std::string_view key, std::floating_point auto value)
      : key_(key), reals_{std::bit_cast<detail::ElementBits>(double(value))} {}

  /// Text: `{"mode", "reflect"}`.
  template <std::convertible_to<std::string_view> String>
  constexpr NodeAttribute(std::string_view key, const String& value) : key_(key), text_(value) {}

  /// An element type: `{"to", ElementType::int32}`.
  constexpr NodeAttribute(std::string_view key, ElementType value)
      : NodeAttribute(key, detail::name_of(value)) {}

  friend constexpr bool operator==(const NodeAttribute&, const NodeAttribute&) = default;

 private:
  friend class detail::Attributes;

  detail::Text key_;
  detail::Vector<Extent> integers_;
  detail::Vector<detail::ElementBits> reals_;
  detail::Text text_;
};

namespace detail {

/// A node's settings.
class Attributes {
 public:
  constexpr Attributes() = default;
  constexpr Attributes(std::initializer_list<NodeAttribute> entries) : entries_(entries) {}
  constexpr explicit Attributes(ListView<NodeAttribute> entries) : entries_(entries) {}

  /// The attributes of a constant or a literal tensor: its elements under the key "value".
  static constexpr Attributes of_elements(ListView<ElementBits> values, ElementType type) {
    NodeAttribute entry;
    entry.key_ << "value";
    if (detail::is_real(type) || values.size() > most_spelt_integers) {
      entry.reals_.append(values);
    } else {
      for (const ElementBits bits : values) entry.integers_.push(from_bits<Index>(bits));
    }
    Attributes attributes;
    attributes.entries_.push(std::move(entry));
    return attributes;
  }

  /// These, with one more or one replaced.
  constexpr Attributes with(const NodeAttribute& entry) const {
    Attributes result = *this;
    if (const int at = find(entry.key_); at != none) result.entries_.erase(at);
    result.entries_.push(entry);
    return result;
  }

  constexpr ElementBits element(int i) const {
    const NodeAttribute& entry = entries_[0];
    return entry.reals_.empty() ? ElementBits(entry.integers_[i].fixed) : entry.reals_[i];
  }

  constexpr int size() const { return entries_.size(); }
  constexpr std::string_view key(int i) const { return entries_[i].key_; }
  constexpr bool has(std::string_view key) const { return find(key) != none; }

  /// Empty if the key is absent. The view stays valid when these Attributes are moved.
  constexpr ListView<Extent> integers(std::string_view key) const {
    const int at = find(key);
    if (at == none) return {};
    return entries_[at].integers_;
  }

  constexpr Index integer(std::string_view key, Index otherwise = 0) const {
    const auto values = integers(key);
    return values.empty() ? otherwise : values[0].fixed;
  }

  constexpr bool is_real(std::string_view key) const {
    const int at = find(key);
    return at != none && !entries_[at].reals_.empty();
  }

  constexpr double real(std::string_view key, double otherwise) const {
    if (is_real(key)) return from_bits<double>(entries_[find(key)].reals_[0]);
    return integers(key).empty() ? otherwise : double(integer(key));
  }

  constexpr std::string_view text(std::string_view key) const {
    const int at = find(key);
    return at == none ? std::string_view() : entries_[at].text_.view();
  }

  constexpr Hash hash() const {
    Hash hash = 0;
    for (const NodeAttribute& entry : entries_) {
      // A file could hold any number of keys of one length. The compiler meets few.
      Hash key = std::is_constant_evaluated() ? entry.key_.size() : entry.key_.hash();
      hash = mix(hash, key, entry.text_.empty() ? 0 : entry.text_.hash());
      for (const Extent& value : entry.integers_) hash = value.hash(hash);
      for (const ElementBits value : entry.reals_) hash = mix(hash, value);
    }
    return hash;
  }

  /// Writes the integer and string settings, as in "axes = [0, 1], keepdim = 1".
  constexpr void describe(Text& text) const {
    std::string_view separator;
    for (const NodeAttribute& entry : entries_) {
      if (entry.integers_.empty() && entry.text_.empty()) continue;
      text << separator << entry.key_ << " = " << entry.text_;
      const bool list = entry.integers_.size() > 1;
      for (int i = 0; i < entry.integers_.size(); ++i) {
        text << (i > 0 ? ", " : list ? "[" : "") << entry.integers_[i];
      }
      if (list) text << "]";
      separator = ", ";
    }
  }

  friend constexpr bool operator==(const Attributes&, const Attributes&) = default;

 private:
  /// Longer literals are kept as bits, as floating ones are, since an Extent is large.
  static constexpr int most_spelt_integers = 64;

  constexpr int find(std::string_view key) const {
    for (int at = 0; at < entries_.size(); ++at) {
      if (entries_[at].key_.is(key)) return at;
    }
    return none;
  }

  Vector<NodeAttribute> entries_;
};

}  // namespace detail
}  // namespace TENON_NAMESPACE
