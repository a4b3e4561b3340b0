#pragma once
// Reads the protobuf of an ONNX file, and trusts nothing in it. The numbers of the fields are those
// of onnx.proto.

#include <tenon/core/error.hpp>
#include <tenon/graph/spelling.hpp>
#include <tenon/import/onnx/model.hpp>

#include <protozero/exception.hpp>
#include <protozero/pbf_reader.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

namespace TENON_NAMESPACE::detail::importing::onnx {

/// What is wrong with a file. load_onnx adds the file's name.
[[noreturn]] void malformed(const auto&... cause) { fail<FileError>(concatenate(cause...)); }

/// The fields of one message in turn. protozero checks wire types only by assertions, so this does.
class Fields {
 public:
  explicit Fields(std::string_view message) : reader_(message.data(), message.size()) {}

  bool next() { return reader_.next(); }
  std::uint32_t number() const { return reader_.tag(); }
  void skip() { reader_.skip(); }

  Index integer() { return as(Wire::varint).get_int64(); }
  double real() { return as(Wire::fixed32).get_float(); }

  std::string_view bytes() {
    const protozero::data_view view = as(Wire::length_delimited).get_view();
    return {view.data(), view.size()};
  }

  /// Calls `use` with each number of a repeated field, whether that is packed or not.
  void integers(const auto& use) {
    if (!is_packed()) return use(integer());
    for (const Index value : reader_.get_packed_int64()) use(value);
  }
  void floats(const auto& use) {
    if (!is_packed()) return use(real());
    for (const float value : reader_.get_packed_float()) use(double(value));
  }
  void doubles(const auto& use) {
    if (!is_packed()) return use(as(Wire::fixed64).get_double());
    for (const double value : reader_.get_packed_double()) use(value);
  }

 private:
  using Wire = protozero::pbf_wire_type;

  bool is_packed() const { return reader_.wire_type() == Wire::length_delimited; }

  protozero::pbf_reader& as(Wire wire) {
    if (reader_.wire_type() != wire) malformed("field ", number(), " has the wrong wire type");
    return reader_;
  }

  protozero::pbf_reader reader_;
};

/// If `field` is one of a tensor's typed fields, calls `use` with each element and returns true.
bool read_typed_field(Fields& field, const auto& use) {
  switch (field.number()) {
    case 4: field.floats(use); return true;
    case 5:
    case 7: field.integers(use); return true;
    case 10: field.doubles(use); return true;
    default: return false;
  }
}

class Reader {
 public:
  /// Throws FileError. The result points into `bytes`.
  static ModelProto read(std::string_view bytes) {
    try {
      return Reader().model(bytes);
    } catch (const protozero::end_of_buffer_exception&) {
      malformed("truncated, or not an ONNX model: a field runs past the end of its message");
    } catch (const protozero::exception& error) {
      malformed("not an ONNX model: ", error.what());
    }
  }

 private:
  void count() {
    if (++field_count_ > limits::fields) malformed("it has over ", limits::fields, " fields");
  }

  bool next(Fields& field) {
    if (!field.next()) return false;
    count();
    return true;
  }

  static std::string_view domain(Fields& field) {
    const std::string_view name = field.bytes();
    return name == "ai.onnx" ? "" : name;
  }

  /// Other domains are passed over, since files import some that no node uses.
  void read_opset(std::string_view message, Index& opset) {
    std::string_view name;
    Index version = 0;
    for (Fields field(message); next(field);) {
      switch (field.number()) {
        case 1: name = domain(field); break;
        case 2: version = field.integer(); break;
        default: field.skip();
      }
    }
    if (name.empty()) opset = version;
  }

  ModelProto model(std::string_view message) {
    ModelProto model;
    int graphs = 0;
    for (Fields field(message); next(field);) {
      switch (field.number()) {
        case 7:
          model.graph = graph(field.bytes(), 0);
          ++graphs;
          break;
        case 8: read_opset(field.bytes(), model.opset); break;
        case 25: model.functions.push_back(function(field.bytes())); break;
        default: field.skip();
      }
    }
    if (graphs != 1) malformed("not an ONNX model: it has ", graphs, " graphs");
    model.field_count = field_count_;
    return model;
  }

  FunctionProto function(std::string_view message) {
    FunctionProto function;
    for (Fields field(message); next(field);) {
      switch (field.number()) {
        case 1: function.name = field.bytes(); break;
        case 4: function.body.inputs.emplace_back().name = field.bytes(); break;
        case 5: function.body.outputs.push_back(field.bytes()); break;
        case 6: function.attributes.push_back(field.bytes()); break;
        case 7: function.body.nodes.push_back(node(field.bytes(), 0)); break;
        case 9: read_opset(field.bytes(), function.opset); break;
        case 10: function.domain = domain(field); break;
        case 11: function.defaults.push_back(attribute(field.bytes(), 0)); break;
        case 13: function.overload = field.bytes(); break;
        default: field.skip();
      }
    }
    return function;
  }

  GraphProto graph(std::string_view message, int depth) {
    if (depth > limits::nesting) malformed("its graphs nest over ", limits::nesting, " deep");
    GraphProto graph;
    for (Fields field(message); next(field);) {
      switch (field.number()) {
        case 1: graph.nodes.push_back(node(field.bytes(), depth)); break;
        case 5: graph.initializers.push_back(tensor(field.bytes())); break;
        case 11: graph.inputs.push_back(value(field.bytes())); break;
        case 12: graph.outputs.push_back(value(field.bytes()).name); break;
        case 15: malformed("sparse initializers are not supported");
        default: field.skip();
      }
    }
    return graph;
  }

  NodeProto node(std::string_view message, int depth) {
    NodeProto node;
    for (Fields field(message); next(field);) {
      switch (field.number()) {
        case 1: node.inputs.push_back(field.bytes()); break;
        case 2: node.outputs.push_back(field.bytes()); break;
        case 3: node.name = field.bytes(); break;
        case 4: node.op = field.bytes(); break;
        case 5: node.attributes.push_back(attribute(field.bytes(), depth)); break;
        case 7: node.domain = domain(field); break;
        case 8: node.overload = field.bytes(); break;
        default: field.skip();
      }
    }
    return node;
  }

  AttributeProto attribute(std::string_view message, int depth) {
    AttributeProto read;
    const auto add_real = [&](double value) {
      count();
      read.real_values.push_back(value);
    };
    const auto add_integer = [&](Index value) {
      count();
      read.integer_values.push_back(value);
    };
    for (Fields field(message); next(field);) {
      switch (field.number()) {
        case 1: read.name = field.bytes(); break;
        case 2: read.real_values = {field.real()}; break;
        case 3: read.integer_values = {field.integer()}; break;
        case 4: read.text_values = {field.bytes()}; break;
        case 5: read.tensor_value = std::make_shared<TensorProto>(tensor(field.bytes())); break;
        case 6:
          read.graph_value = std::make_shared<GraphProto>(graph(field.bytes(), depth + 1));
          break;
        case 7: field.floats(add_real); break;
        case 8: field.integers(add_integer); break;
        case 9: read.text_values.push_back(field.bytes()); break;
        case 20: read.kind = AttributeProto::Kind(field.integer()); break;
        case 21: read.reference = field.bytes(); break;
        default: field.skip();
      }
    }
    // A writer may leave out a value that is zero or empty.
    if (read.kind == AttributeProto::real) read.real_values.resize(1);
    if (read.kind == AttributeProto::integer) read.integer_values.resize(1);
    if (read.kind == AttributeProto::text) read.text_values.resize(1);
    return read;
  }

  TensorProto tensor(std::string_view message) {
    TensorProto tensor;
    tensor.message = message;
    const auto add_axis = [&](Index length) {
      count();
      tensor.dims.push_back(length);
    };
    for (Fields field(message); field.next();) {
      if (read_typed_field(field, [&](auto /*element*/) { ++tensor.typed_count; })) continue;
      count();
      switch (field.number()) {
        case 1: field.integers(add_axis); break;
        case 2: tensor.type = field.integer(); break;
        case 3: malformed("tensors in segments are not supported");
        case 8: tensor.name = field.bytes(); break;
        case 9: tensor.raw = field.bytes(); break;
        case 13: read_external(field.bytes(), tensor); break;
        case 14: tensor.is_external = field.integer() == 1; break;
        default: field.skip();
      }
    }
    return tensor;
  }

  void read_external(std::string_view message, TensorProto& tensor) {
    const std::string_view key = part(message, 1).value_or("");
    const std::string_view text = part(message, 2).value_or("");
    if (key == "location") tensor.location = text;
    if (key == "offset") tensor.offset = text;
    if (key == "length") tensor.length = text;
  }

  /// The text or the message in one field of `message`.
  std::optional<std::string_view> part(std::string_view message, std::uint32_t number) {
    std::optional<std::string_view> found;
    for (Fields field(message); next(field);) {
      if (field.number() == number) {
        found = field.bytes();
      } else {
        field.skip();
      }
    }
    return found;
  }

  InputProto value(std::string_view message) {
    InputProto value;
    value.name = part(message, 1).value_or("");
    const std::string_view tensor_type = part(part(message, 2).value_or(""), 1).value_or("");
    for (Fields field(tensor_type); next(field);) {
      switch (field.number()) {
        case 1: value.type = field.integer(); break;
        case 2: read_shape(field.bytes(), value); break;
        default: field.skip();
      }
    }
    return value;
  }

  void read_shape(std::string_view message, InputProto& value) {
    value.has_shape = true;
    for (Fields field(message); next(field);) {
      if (field.number() == 1) {
        value.axes.push_back(axis(field.bytes()));
      } else {
        field.skip();
      }
    }
  }

  InputProto::Axis axis(std::string_view message) {
    InputProto::Axis axis;
    for (Fields field(message); next(field);) {
      switch (field.number()) {
        case 1: axis.length = field.integer(); break;
        case 2: axis.name = field.bytes(); break;
        default: field.skip();
      }
    }
    return axis;
  }

  std::size_t field_count_ = 0;
};

}  // namespace TENON_NAMESPACE::detail::importing::onnx
