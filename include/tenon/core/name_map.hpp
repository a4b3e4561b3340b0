#pragma once

#include <string_view>

#include <tenon/core/hash.hpp>
#include <tenon/core/text.hpp>

namespace TENON_NAMESPACE::detail {

/// Values by name, in the order in which they came. Every program compiles a Workspace's maps, and
/// this one is quicker to compile than a std::map.
template <class Value>
class NameMap {
 public:
  struct Item {
    Text name;
    Value value{};
  };

  /// Null if there is none. It allocates nothing.
  const Value* find(std::string_view name) const {
    const int at = place_of(name).at;
    return at == none ? nullptr : &items_[at].value;
  }

  /// Adds the name if it is new.
  Value& operator[](std::string_view name) {
    const auto [key, at] = place_of(name);
    return items_[at != none ? at : places_.insert(key, items_.push({Text(name)}))].value;
  }

  Item* begin() { return items_.begin(); }
  Item* end() { return items_.end(); }
  const Item* begin() const { return items_.begin(); }
  const Item* end() const { return items_.end(); }

 private:
  struct Place {
    Hash key;  // the name's hash or, if another name has that, the next that is free or its own
    int at;    // in items_, or none
  };

  TENON_SETUP Place place_of(std::string_view name) const {
    for (Hash key = hash_of(name);; ++key) {
      const int at = places_.find(key);
      if (at == none || items_[at].name.is(name)) return {key, at};
    }
  }

  Vector<Item> items_;
  HashMap places_;
};

}  // namespace TENON_NAMESPACE::detail
