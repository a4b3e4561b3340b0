#pragma once

#include <algorithm>
#include <cstddef>
#include <initializer_list>
#include <string>
#include <string_view>

#include <tenon/core/text.hpp>

namespace TENON_NAMESPACE::detail {

/// Lines of text in columns, two spaces apart.
class TextTable {
 public:
  /// `alignment` has an 'l' or an 'r' for each column.
  explicit TextTable(std::string_view alignment)
      : alignment_(alignment), widths_(int(alignment.size()), 0) {}

  void add_row(std::initializer_list<std::string_view> cells) {
    for (int column = 0; const std::string_view cell : cells) {
      widths_[column] = std::max(widths_[column], int(cell.size()));
      cells_.push(Text(cell));
      ++column;
    }
  }

  std::string text() const {
    std::string table;
    for (int at = 0; at < cells_.size(); ++at) {
      const int column = at % widths_.size();
      const std::size_t padding = std::size_t(widths_[column]) - cells_[at].size();
      const bool is_left = alignment_[std::size_t(column)] == 'l';
      table.append(is_left ? 0 : padding, ' ').append(cells_[at].view());
      if (column + 1 == widths_.size()) {
        table.append("\n");
      } else {
        table.append(is_left ? padding + 2 : 2, ' ');
      }
    }
    return table;
  }

 private:
  std::string_view alignment_;
  Vector<int> widths_;
  Vector<Text> cells_;  // row by row
};

}  // namespace TENON_NAMESPACE::detail
