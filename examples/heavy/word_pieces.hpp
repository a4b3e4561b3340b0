#pragma once

#include <cctype>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <stdexcept>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

/// BERT's uncased tokenizer, for ASCII text. Anything else would need Unicode's tables.
class WordPieces {
 public:
  /// The file has one piece a line.
  explicit WordPieces(const std::filesystem::path& vocabulary) {
    std::ifstream file(vocabulary);
    std::int32_t id = 0;
    for (std::string piece; file >> piece;) ids_.emplace(piece, id++);
    if (!ids_.contains("[CLS]") || !ids_.contains("[SEP]") || !ids_.contains("[UNK]")) {
      throw std::runtime_error("cannot read a BERT vocabulary from " + vocabulary.string());
    }
  }

  std::vector<std::int32_t> encode(std::string_view text) const {
    std::vector<std::int32_t> ids{ids_.at("[CLS]")};
    for (const std::string& word : words_of(text)) {
      const std::vector<std::int32_t> pieces = pieces_of(word);
      ids.insert(ids.end(), pieces.begin(), pieces.end());
    }
    ids.push_back(ids_.at("[SEP]"));
    return ids;
  }

 private:
  /// In lower case, with each punctuation mark a word of its own. Some may be empty.
  static std::vector<std::string> words_of(std::string_view text) {
    std::vector<std::string> words(1);
    for (const char c : text) {
      const auto code = static_cast<unsigned char>(c);
      if (code > 127) throw std::runtime_error("'" + std::string(text) + "' is not ASCII");
      if (std::isalnum(code) != 0) {
        words.back() += char(std::tolower(code));
      } else if (std::ispunct(code) != 0) {
        words.insert(words.end(), {std::string{c}, std::string{}});
      } else if (std::string_view(" \t\n\r").find(c) != std::string_view::npos) {
        words.emplace_back();
      }
    }
    return words;
  }

  /// The longest known piece each time, with "##" before all but the first.
  std::vector<std::int32_t> pieces_of(std::string_view word) const {
    constexpr std::size_t longest_word = 100;
    if (word.size() > longest_word) return {ids_.at("[UNK]")};
    std::vector<std::int32_t> pieces;
    while (!word.empty()) {
      const std::string mark = pieces.empty() ? "" : "##";
      std::string piece = mark + std::string(word);
      while (piece != mark && !ids_.contains(piece)) piece.pop_back();
      if (piece == mark) return {ids_.at("[UNK]")};
      pieces.push_back(ids_.at(piece));
      word.remove_prefix(piece.size() - mark.size());
    }
    return pieces;
  }

  std::unordered_map<std::string, std::int32_t> ids_;
};
