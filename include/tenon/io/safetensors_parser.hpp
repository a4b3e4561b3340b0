#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <nlohmann/json.hpp>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include <tenon/io/contents.hpp>

namespace TENON_NAMESPACE::detail {

inline constexpr std::string_view metadata_key = "__metadata__";

struct SafetensorsHeader {
  Metadata metadata;
  StoredTensors tensors;
  std::uint64_t data_offset = 0;  // from which the tensors' offsets count
};

/// Follows the events of nlohmann's parser, and stops at the first that a header cannot have. A
/// parsed document would hide duplicate keys, and be built in full however absurd it was.
class SafetensorsParser {
 public:
  static SafetensorsHeader parse(const std::string& json, const ByteSource& source) {
    // The JSON library would take a NUL for the end of the text.
    if (json.find('\0') != std::string::npos) source.reject("the header holds a zero byte");
    SafetensorsParser parser{source};
    nlohmann::json::sax_parse(json, &parser);
    return std::move(parser.header_);
  }

  bool start_object(std::size_t /*size*/) {
    if (place_ == Place::outside) return move_to(Place::root);
    if (place_ != Place::root) unexpected("an object");
    fields_.clear();
    if (name_ == metadata_key) return move_to(Place::metadata);
    tensor_ = &header_.tensors[name_];
    return move_to(Place::tensor);
  }

  bool end_object() {
    if (place_ == Place::tensor) {
      for (const char* field : {"dtype", "shape", "data_offsets"}) {
        if (!fields_.contains(field)) reject("has no " + in_quotes(field));
      }
      if (tensor_->offsets.size() != 2) reject("needs two data_offsets");
    }
    return move_to(place_ == Place::root ? Place::outside : Place::root);
  }

  bool key(const std::string& text) {
    if (place_ == Place::root) {
      name_ = text;
      const bool repeated = text == metadata_key ? std::exchange(has_metadata_, true)
                                                 : header_.tensors.contains(text);
      if (repeated) reject("appears twice");
    } else {
      field_ = text;
      if (!fields_.insert(text).second) reject("has " + in_quotes(text) + " twice");
    }
    return true;
  }

  bool start_array(std::size_t /*size*/) {
    if (place_ == Place::tensor && field_ == "shape") return move_to(Place::shape);
    if (place_ == Place::tensor && field_ == "data_offsets") return move_to(Place::offsets);
    unexpected("an array");
  }

  bool end_array() { return move_to(Place::tensor); }

  bool string(const std::string& text) {
    if (place_ == Place::metadata) {
      // At once, because a later version may go on to something that this parser refuses.
      if (field_ == version_key) require_known_version(*source_, text);
      header_.metadata.emplace_hint(header_.metadata.end(), field_, text);  // writers sort keys
    } else if (place_ == Place::tensor && field_ == "dtype") {
      tensor_->dtype = text;
    } else {
      unexpected("a string");
    }
    return true;
  }

  bool number_unsigned(std::uint64_t number) {
    if (place_ == Place::shape && std::in_range<std::size_t>(number)) {
      if (tensor_->shape.size() == max_stored_rank) {
        reject("has more than " + std::to_string(max_stored_rank) + " axes");
      }
      tensor_->shape.push_back(std::size_t(number));
    } else if (place_ == Place::offsets && tensor_->offsets.size() < 2) {
      tensor_->offsets.push_back(number);
    } else {
      unexpected("a number");
    }
    return true;
  }

  bool null() const {
    if (place_ != Place::root || name_ != metadata_key) unexpected("null");
    return true;
  }

  bool number_integer(std::int64_t /*number*/) const { unexpected("a negative number"); }
  bool number_float(double /*number*/, const std::string& text) const {
    unexpected("the number " + excerpt(text));
  }
  bool boolean(bool /*value*/) const { unexpected("a boolean"); }
  bool binary(const nlohmann::json::binary_t& /*bytes*/) const { unexpected("binary data"); }

  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const std::exception& error) const {
    source_->reject("the header is not valid JSON: " + excerpt(error.what()));
  }

 private:
  enum class Place { outside, root, metadata, tensor, shape, offsets };

  explicit SafetensorsParser(const ByteSource& source) : source_(&source) {}

  bool move_to(Place place) {
    place_ = place;
    return true;
  }

  [[noreturn]] void reject(const std::string& fault) const {
    source_->reject("the header's entry " + in_quotes(name_) + " " + fault);
  }

  [[noreturn]] void unexpected(const std::string& value) const {
    if (place_ == Place::outside) source_->reject("the header is " + value + ", not an object");
    if (place_ == Place::root) reject("is " + value + ", not an object");
    reject("cannot have " + value + " in " + in_quotes(field_));
  }

  const ByteSource* source_;
  SafetensorsHeader header_;
  Place place_ = Place::outside;
  bool has_metadata_ = false;
  std::string name_;   // the latest key of the root
  std::string field_;  // the latest key below that
  std::set<std::string> fields_;
  StoredTensor* tensor_ = nullptr;
};

}  // namespace TENON_NAMESPACE::detail
