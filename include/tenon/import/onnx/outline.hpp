#pragma once

#include <tenon/files/byte_source.hpp>
#include <tenon/import/onnx/model.hpp>

#include <protozero/exception.hpp>
#include <protozero/varint.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace TENON_NAMESPACE::detail::importing::onnx {

/// A model's protobuf without the raw data of its large tensors, so that weights go from the file
/// straight to their variables. Whatever is malformed is copied as it is, for Reader to refuse.
class Outline {
 public:
  struct Place {
    ByteSource* source;
    std::uint64_t offset;
    std::uint64_t size = 0;
  };

  explicit Outline(ByteSource& file) : file_(&file) {
    copy(Content::model, 0, file.size(), 0);
    copy_ = ByteSource({reinterpret_cast<const unsigned char*>(text_.data()), text_.size()});
  }
  Outline(const Outline&) = delete;
  Outline& operator=(const Outline&) = delete;
  ~Outline() = default;

  std::string_view text() const { return text_; }

  /// Of a tensor's raw data, given the part of `text` that stands for it.
  Place place_of(std::string_view raw) {
    const auto offset = std::size_t(raw.data() - text_.data());
    const auto found = left_out_.find(offset);
    return found != left_out_.end() ? found->second : Place{&*copy_, offset, raw.size()};
  }

 private:
  enum class Content : std::uint8_t { other, model, function, graph, node, attribute, tensor, raw };

  static Content content_of(Content message, std::uint64_t field) {
    using enum Content;
    switch (message) {
      case model: return field == 7 ? graph : field == 25 ? function : other;
      case function: return field == 7 ? node : field == 11 ? attribute : other;
      case graph: return field == 1 ? node : field == 5 ? tensor : other;
      case node: return field == 5 ? attribute : other;
      case attribute: return field == 5 ? tensor : field == 6 ? graph : other;
      case tensor: return field == 9 ? raw : other;
      default: return other;
    }
  }

  /// Offsets in the file. Only a field that has a length has any content.
  struct Field {
    std::uint64_t number;
    std::uint64_t after_key;
    std::uint64_t content;
    std::uint64_t end;
  };

  std::optional<Field> field_at(std::uint64_t at, std::uint64_t end) const {
    const auto longest = std::uint64_t{2} * protozero::max_varint_length;
    const std::string head = file_->text(at, std::size_t(std::min(longest, end - at)), "a field");
    const char* next = head.data();
    const auto varint = [&] { return protozero::decode_varint(&next, head.data() + head.size()); };
    const auto offset = [&] { return at + std::uint64_t(next - head.data()); };
    try {
      const std::uint64_t key = varint();
      const std::uint64_t after_key = offset();
      const std::uint64_t wire = key & 7;
      const std::uint64_t value = wire == 0 || wire == 2 ? varint() : wire == 1 ? 8 : 4;
      const std::uint64_t bytes = wire == 0 ? 0 : value;
      if ((wire > 2 && wire != 5) || bytes > end - offset()) return {};
      return Field{key >> 3, after_key, offset() + (wire == 2 ? 0 : bytes), offset() + bytes};
    } catch (const protozero::exception&) {
      return {};
    }
  }

  void copy(Content message, std::uint64_t begin, std::uint64_t end, int depth) {
    constexpr std::uint64_t least_left_out = 256;
    constexpr int deepest = 3 * limits::nesting;  // a graph is in an attribute of a node
    const auto copy_until = [&](std::uint64_t at) {
      text_ += file_->text(begin, std::size_t(at - begin), "the model");
    };
    for (std::uint64_t at = begin; at < end && depth < deepest && ++fields_ < limits::fields;) {
      const std::optional<Field> field = field_at(at, end);
      if (!field) break;
      at = field->end;
      const Content inner = content_of(message, field->number);
      if (inner == Content::other || field->end - field->content < least_left_out) continue;
      copy_until(field->after_key);
      copy_with_length(inner, *field, depth + 1);
      begin = at;
    }
    copy_until(end);
  }

  /// The length is padded to five bytes, so that the content need not move once that is known.
  void copy_with_length(Content content, const Field& field, int depth) {
    constexpr std::size_t digits = 5;
    text_.append(digits, '\0');
    const std::size_t start = text_.size();
    if (content == Content::raw) {
      left_out_.emplace(start, Place{file_, field.content, field.end - field.content});
    } else {
      copy(content, field.content, field.end, depth);
    }
    std::size_t length = text_.size() - start;
    for (std::size_t at = start - digits; at < start; ++at, length >>= 7)
      text_[at] = char((length & 0x7f) | (at + 1 < start ? 0x80 : 0));
  }

  ByteSource* file_;
  std::string text_;
  std::optional<ByteSource> copy_;         // of text_
  std::map<std::size_t, Place> left_out_;  // by the offset in text_
  std::size_t fields_ = 0;
};

}  // namespace TENON_NAMESPACE::detail::importing::onnx
