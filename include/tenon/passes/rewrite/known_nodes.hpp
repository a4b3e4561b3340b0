#pragma once

#include <tenon/core/hash.hpp>

namespace TENON_NAMESPACE::detail {

/// The nodes that have been made, by a hash of their op and operands.
///
/// Most are the first to read their latest operand, and are filed under that operand. So a pass
/// stays in recent memory, where one hash table for a large graph would miss the cache at each
/// node.
class KnownNodes {
 public:
  struct Key {
    Hash hash;
    int latest_operand = none;
  };

  /// The node, or `none`.
  constexpr int find(const Key& key) const {
    const int at = key.latest_operand;
    if (at == none) return others_.find(key.hash);
    if (at >= first_readers_.size() || first_readers_[at].node == none) return none;
    return first_readers_[at].hash == key.hash ? first_readers_[at].node : others_.find(key.hash);
  }

  /// Stores `node` for a key that is absent, and returns it.
  constexpr int insert(const Key& key, int node) {
    const int at = key.latest_operand;
    while (first_readers_.size() <= at) first_readers_.push({0, none});
    if (at == none || first_readers_[at].node != none) return others_.insert(key.hash, node);
    first_readers_[at] = {key.hash, node};
    return node;
  }

 private:
  struct Reader {
    Hash hash;
    int node;
  };

  Vector<Reader> first_readers_;  // by operand
  HashMap others_;
};

}  // namespace TENON_NAMESPACE::detail
