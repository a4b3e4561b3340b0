#pragma once
// The parts of an ONNX file that bear on its meaning. Text and data point into the file's bytes.

#include <tenon/core/element.hpp>
#include <tenon/import/common/rules.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

namespace TENON_NAMESPACE::detail::importing::onnx {

inline constexpr Index newest_opset = 29;

/// What a file may ask for, which keeps the time and the memory of an import in proportion to it.
namespace limits {
inline constexpr std::uint64_t file_bytes = std::uint64_t{1} << 31;  // protobuf's own
inline constexpr std::size_t fields = 1 << 22;        // not counting the elements of tensors
inline constexpr int nesting = 32;                    // of graphs and of calls of functions
inline constexpr std::size_t graph_nodes = 1 << 20;   // in the result
inline constexpr Index folded_volume = 1024;          // of one tensor in shape arithmetic
inline constexpr std::size_t folded_total = 1 << 20;  // of all such tensors
inline constexpr Index taps = 1024;                   // along one axis of a pool or a resize
inline constexpr Index trips = 1 << 24;               // of a Loop
inline constexpr std::uint64_t external_reuse = 4;    // times that a data file's size may be read

/// How much may be translated, with each call of a function counted anew, in a file of `written`.
constexpr std::size_t work(std::size_t written) { return (1 << 16) + 64 * written; }
}  // namespace limits

/// The element type that has this number in TensorProto.DataType.
inline ElementType element_of(Index type) {
  static const auto names = words_in(
      "undefined float uint8 int8 uint16 int16 int32 int64 string bool float16 double uint32 "
      "uint64 complex64 complex128 bfloat16 float8e4m3fn float8e4m3fnuz float8e5m2 float8e5m2fnuz "
      "uint4 int4");
  if (type < 0 || type >= std::ssize(names)) refuse("the element type ", type, " is not supported");
  const auto element = element_named(names[std::size_t(type)]);
  if (!element) refuse("the element type ", names[std::size_t(type)], " is not supported");
  return *element;
}

inline constexpr Index uint4_type = 21;
inline constexpr Index int4_type = 22;

constexpr bool has_four_bits(Index type) { return type == uint4_type || type == int4_type; }

/// The same, where a byte may stand for each element of 4 bits.
inline ElementType holder_of(Index type) {
  if (!has_four_bits(type)) return element_of(type);
  return type == int4_type ? ElementType::int8 : ElementType::uint8;
}

struct TensorProto {
  std::string_view name;
  Index type = 0;
  std::vector<Index> dims;
  std::optional<std::string_view> raw;

  std::string_view message;     // all of it, to read the typed fields from
  std::size_t typed_count = 0;  // the elements in those

  bool is_external = false;
  std::string_view location;
  std::string_view offset;
  std::string_view length;
};

struct GraphProto;

struct AttributeProto {
  /// With ONNX's numbers.
  enum Kind : Index { undefined, real, integer, text, tensor, graph, reals, integers, texts };

  std::string_view name;
  std::string_view reference;  // to an attribute of the enclosing function
  Kind kind{};

  // A single value is a list of one.
  std::vector<double> real_values;
  std::vector<Index> integer_values;
  std::vector<std::string_view> text_values;
  std::shared_ptr<const TensorProto> tensor_value;
  std::shared_ptr<const GraphProto> graph_value;
};

struct NodeProto {
  std::string_view name;
  std::string_view domain;  // empty for ONNX's own
  std::string_view op;
  std::string_view overload;
  std::vector<std::string_view> inputs;  // an empty name is an operand left out
  std::vector<std::string_view> outputs;
  std::vector<AttributeProto> attributes;
};

struct InputProto {
  struct Axis {
    Index length = -1;  // negative if it is dynamic
    std::string_view name;
  };

  std::string_view name;
  Index type = 0;  // 0 unless it is a tensor
  bool has_shape = false;
  std::vector<Axis> axes;
};

struct GraphProto {
  std::vector<NodeProto> nodes;
  std::vector<TensorProto> initializers;
  std::vector<InputProto> inputs;
  std::vector<std::string_view> outputs;
};

struct FunctionProto {
  std::string_view domain;
  std::string_view name;
  std::string_view overload;
  Index opset = 0;                           // of ONNX's own domain, or 0
  std::vector<std::string_view> attributes;  // that have no default
  std::vector<AttributeProto> defaults;
  GraphProto body;
};

struct ModelProto {
  Index opset = 0;
  GraphProto graph;
  std::vector<FunctionProto> functions;
  std::size_t field_count = 0;
};

}  // namespace TENON_NAMESPACE::detail::importing::onnx
