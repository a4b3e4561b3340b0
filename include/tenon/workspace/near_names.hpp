#pragma once

#include <algorithm>
#include <cstddef>
#include <string_view>

#include <tenon/core/text.hpp>
#include <tenon/core/vector.hpp>

namespace TENON_NAMESPACE::detail {

/// Collects, of the names offered, the few that a mistaken one was most likely meant for.
class NearNames {
 public:
  explicit NearNames(std::string_view wanted)
      : wanted_(wanted), least_(std::clamp(int(wanted.size()) / 3, 1, 3)) {}

  TENON_SETUP void offer(std::string_view name) {
    const int distance = distance_to(name);
    if (distance > least_) return;
    if (distance < least_) nearest_.clear();
    least_ = distance;
    if (nearest_.size() < 3) nearest_.push(Text(name));
  }

  /// "; did you mean 'a' or 'b'?", or else `otherwise`.
  Text advice(std::string_view otherwise) const {
    if (nearest_.empty()) return Text(otherwise);
    Text text("; did you mean ");
    for (int i = 0; i < nearest_.size(); ++i) {
      text << (i == 0 ? "'" : " or '") << nearest_[i] << "'";
    }
    return text << "?";
  }

 private:
  /// Levenshtein's, except that a scope left off either end counts as one edit.
  int distance_to(std::string_view name) const {
    const std::size_t length = wanted_.size();
    if (name.size() > length &&
        ((name.starts_with(wanted_) && name[length] == '.') ||
         (name.ends_with(wanted_) && name[name.size() - length - 1] == '.'))) {
      return 1;
    }
    if (std::max(name.size(), length) - std::min(name.size(), length) > 3) return 4;
    Vector<int> row;
    for (std::size_t j = 0; j <= length; ++j) row.push(int(j));
    for (const char letter : name) {
      int diagonal = row[0]++;
      for (int j = 1; j < row.size(); ++j) {
        const int replaced = diagonal + (letter == wanted_[std::size_t(j - 1)] ? 0 : 1);
        diagonal = row[j];
        row[j] = std::min(replaced, std::min(row[j], row[j - 1]) + 1);
      }
    }
    return row.pop();
  }

  std::string_view wanted_;
  int least_;
  Vector<Text> nearest_;
};

}  // namespace TENON_NAMESPACE::detail
