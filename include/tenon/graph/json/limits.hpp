#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <nlohmann/json.hpp>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include <tenon/files/failed_download.hpp>
#include <tenon/graph/node.hpp>

namespace TENON_NAMESPACE::detail {

/// Follows the events of nlohmann's parser, to refuse a text before it is built as a document: one
/// that is too large to hold, too deep to walk by recursion, or has keys that would hide others.
///
/// Like all that reads or writes graph files it is a template, so that only a source file that uses
/// it spends seconds on instantiating the JSON library.
template <class = void>
class JsonLimits {
 public:
  static constexpr std::size_t most_bytes = std::size_t{1} << 28;
  static constexpr std::size_t most_values = std::size_t{1} << 24;
  static constexpr std::size_t most_depth = 64;

  static void require_size(std::uint64_t bytes) {
    if (bytes > most_bytes) fail<GraphError>("a graph's JSON is at most 256 MiB long");
  }

  static nlohmann::json parse(std::string_view text) {
    require_size(text.size());
    if (const std::string fault = failed_download(text); !fault.empty()) fail<GraphError>(fault);
    // The JSON library would take a NUL for the end of the text.
    if (text.find('\0') != std::string_view::npos) {
      fail<GraphError>("not valid JSON: it holds a zero byte, and must be text in UTF-8");
    }
    JsonLimits limits;
    nlohmann::json::sax_parse(text, &limits);
    return nlohmann::json::parse(text);
  }

  bool start_object(std::size_t /*size*/) { return open(); }
  bool start_array(std::size_t /*size*/) { return open(); }
  bool end_object() { return close(); }
  bool end_array() { return close(); }

  bool key(const std::string& text) {
    if (keys_.back().insert(text).second) return true;
    fail<GraphError>("a JSON object has the key " + in_quotes(text) + " twice");
  }

  bool null() { return count(); }
  bool boolean(bool /*value*/) { return count(); }
  bool number_integer(std::int64_t /*number*/) { return count(); }
  bool number_unsigned(std::uint64_t /*number*/) { return count(); }
  bool number_float(double /*number*/, const std::string& /*text*/) { return count(); }
  bool string(const std::string& /*text*/) { return count(); }
  bool binary(const nlohmann::json::binary_t& /*bytes*/) { return count(); }

  static bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                          const std::exception& error) {
    fail<GraphError>("not valid JSON: " + in_quotes(error.what()));
  }

 private:
  bool count() {
    if (++values_ > most_values) fail<GraphError>("a graph's JSON holds at most 2^24 values");
    return true;
  }

  bool open() {
    if (keys_.size() == most_depth) fail<GraphError>("a graph's JSON nests at most 64 deep");
    keys_.emplace_back();
    return count();
  }

  bool close() {
    keys_.pop_back();
    return true;
  }

  std::vector<std::set<std::string>> keys_;  // for each open object or array
  std::size_t values_ = 0;
};

}  // namespace TENON_NAMESPACE::detail
