#pragma once

#include <cstdint>
#include <string_view>

#include <tenon/graph/node.hpp>
#include <tenon/ir/op_list.hpp>
#include <tenon/ops/generate.hpp>
#include <tenon/ops/loop.hpp>
#include <tenon/ops/random.hpp>

// Nodes without operands have no type rule, since typed code cannot get them wrong. These are the
// rules for those that are written at run time.
namespace TENON_NAMESPACE::detail {

/// Besides variables, the ops without operands that a node can name. Each has a "type".
using Sources =
    ops::OpList<ops::Constant, ops::Literal, ops::Arange, ops::Eye, ops::Iota, ops::Length,
                ops::RandomUniform, ops::RandomNormal, ops::Trip, ops::Uninitialized>;

inline Role role_of(const GraphNode& variable) {
  const std::string_view text = variable.get_attr("role").value_or(name_of(Role::input));
  for (const Role role : {Role::input, Role::parameter, Role::buffer, Role::state}) {
    if (text == name_of(role)) return role;
  }
  NodeAccess::reject_attribute(variable, "role", "input, parameter, buffer or state");
}

inline TensorInfo declared_type(const GraphNode& node) {
  const auto type = parse_type(node.get_attr("type").value_or(""));
  if (!type) {
    NodeAccess::reject_attribute(node, "type", "a type of at most 6 axes, such as float[2, 3]");
  }
  if (const std::string_view fault = shape_fault(type->shape); !fault.empty()) node.reject(fault);
  return *type;
}

inline Initializer initializer_of(const GraphNode& variable) {
  const auto text = variable.get_attr("init");
  const auto start = text ? parse_initializer(*text) : Initializer{};
  if (!start) NodeAccess::reject_attribute(variable, "init", "such as uniform(-1, 1)");
  return *start;
}

inline Attributes elements_of(const GraphNode& node, const TensorInfo& type) {
  const auto values = parse_elements(node.get_attr("value").value_or(""), type.element);
  if (!values || !type.shape.is_static() || std::ssize(*values) != type.shape.largest_volume()) {
    NodeAccess::reject_attribute(node, "value", spell("the elements of ", type));
  }
  return Attributes::of_elements(*values, type.element);
}

inline Extent length_in(const GraphNode& node, std::string_view key) {
  const auto extents = parse_extents(node.get_attr(key).value_or(""));
  if (!extents || extents->size() != 1 || !shape_fault(Shape::of(*extents)).empty()) {
    NodeAccess::reject_attribute(node, key, "one length");
  }
  return extents->front();
}

/// The attributes of one of the Sources.
inline Keys source_keys(Hash id) {
  switch (id) {
    case op_id<ops::Constant>:
    case op_id<ops::Literal>: return {"type", "value"};
    case op_id<ops::Length>: return {"type", "extent"};
    case op_id<ops::Trip>: return {"type", "trips", "reversed"};
    default: return {"type"};
  }
}

/// The rule that one of the Sources breaks by having this type, or an empty string.
inline std::string_view source_fault(Hash id, const TensorInfo& type) {
  const auto unless = [](bool holds, std::string_view rule) { return holds ? "" : rule; };
  const auto& [element, shape] = type;
  switch (id) {
    case op_id<ops::Constant>: return unless(shape.rank == 0, "a constant has no axes");
    case op_id<ops::Arange>: return unless(shape.rank == 1, "arange has one axis");
    case op_id<ops::Eye>: return unless(shape.rank == 2, "eye has two axes");
    case op_id<ops::Iota>:
      return unless(element == ElementType::int64 ||
                        (element == ElementType::int32 && shape.largest_volume() <= INT32_MAX),
                    "iota is of int64, or of int32 if it fits");
    case op_id<ops::Length>:
    case op_id<ops::Trip>:
      return unless(element == ElementType::int64 && shape.rank == 0, "its type is int64[]");
    case op_id<ops::RandomUniform>:
    case op_id<ops::RandomNormal>:
      return unless(is_floating(element), "a random draw is of float or double");
    default: return "";
  }
}

}  // namespace TENON_NAMESPACE::detail
