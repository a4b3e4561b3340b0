#pragma once

#include <cstdint>

#include <tenon/ops/reshape.hpp>

// The parts of a scan. Its body is not a graph apart, but those nodes of the one graph that depend
// on its Trip. So every pass works on a body as on anything else, a body reads outer values as it
// is, and whatever does not depend on the trip is outside the loop already.
//
// A Scan binds its Trip as a lambda binds a variable: several Scans may share a Trip and parts of
// a body, provided that none is inside another.
namespace TENON_NAMESPACE::detail::ops {

using PartOfLoop = LikeFirst<OpKind::loop, 2>;

/// The position of a loop, as an int64: from 0 to "trips" - 1, or back if "reversed" is set. Two
/// such nodes are never merged, whatever their attributes.
struct Trip : OfKind<OpKind::loop, 0> {
  static constexpr std::string_view name = "scan_trip";
};

/// The first operand at one position of its "axis": that of the Trip in the second.
struct Row : PartOfLoop {
  static constexpr std::string_view name = "scan_input";
  static constexpr TensorInfo infer(Signature& s) {
    const int axis = s.axis(0);
    if (!s.ok()) return {};
    s.agree(s[0].shape[axis], s.attributes.integers("trips")[0],
            "all inputs must have one length on the axis");
    return {s[0].element, s[0].shape.without(1 << axis)};
  }
};

/// The carry numbered "index" as a trip starts. It has the type of its first operand, whose value
/// means nothing, and the second is its Trip.
struct Carry : PartOfLoop {
  static constexpr std::string_view name = "scan_carry";
  static constexpr TensorInfo infer(Signature& s) {
    s.attributes.integer("index");
    s.require(s[0].shape.rank < max_rank, "a carry has at most 5 axes");
    return s[0];
  }
};

/// What the "draws" of a Scan says of the random draws that only its body reads.
enum class BodyDraws : std::uint8_t {
  none,      // the body made none, so only one whose operand varies by step is new at each step
  unmarked,  // all are new at each step, though a typed body may have captured some
  marked,    // likewise, and hold_draws marks those that it captured
};

/// A whole loop. Its operands are its Trip; the first values of its "carries", their Carry nodes
/// and their next values; and the other values that may be stacked. Only exits read it. `scan`
/// lists its rows among those, so that an input which the body ignores is still bound and settles
/// sizes.
///
/// If it "stops", its first carry is an int64 limit. A trip whose position is not below the limit
/// changes no carry, and stacks zeros.
struct Scan : OfKind<OpKind::loop, 1, any_number> {
  static constexpr std::string_view name = "scan";

  static constexpr int arity_without_values(const Attributes& attributes) {
    return 1 + 3 * int(attributes.integer("carries"));
  }

  static constexpr bool stops(const Attributes& attributes) {
    return attributes.integer("stops") != 0;
  }

  static constexpr TensorInfo infer(Signature& s) {
    const auto carries = int(s.attributes.integer("carries"));
    const Index draws = s.attributes.integer("draws");
    s.require(draws >= 0 && draws <= Index(BodyDraws::marked), "'draws' must be 0, 1 or 2");
    s.require(s.attributes.integer("stops") == 0 ||
                  (carries > 0 && s[1] == TensorInfo{ElementType::int64, {}}),
              "the first carry of a loop that stops must be an int64 scalar");
    // An error shows only the carries, and then their next values.
    s.inputs = {s.inputs.begin() + carries + 1, 2 * carries};
    for (int k = 0; k < carries; ++k) {
      s.agree(s[k], s[carries + k], "the body must keep the type of each carry");
    }
    return {ElementType::boolean, {}};
  }
};

/// An exit: the Carry in the first operand, after the last trip of the Scan in the second.
struct Final : PartOfLoop {
  static constexpr std::string_view name = "scan_final";
};

/// An exit: the first operand at every trip of the Scan in the second, along a new "axis".
struct Stacked : PartOfLoop {
  static constexpr std::string_view name = "scan_output";
  static constexpr TensorInfo infer(Signature& s) {
    const Shape& row = s[0].shape;
    const Index given = s.attributes.integer("axis");
    s.require(row.rank < max_rank, "a tensor has at most 6 axes");
    if (!s.require(given >= -row.rank - 1 && given <= row.rank,
                   "the axis must be one of the result's")) {
      return {};
    }
    const int axis = wrap_axis(given, row.rank + 1);
    return {s[0].element, with_axis(row, axis, s.attributes.integers("trips")[0])};
  }
};

/// The second operand, which holds the value of the first at less cost. Gradients go to the first.
struct Saved : PartOfLoop {
  static constexpr std::string_view name = "saved";
  static constexpr Symbol differentiate(const Call& /*call*/, Symbol g, int /*operand*/) {
    return g;
  }
};

constexpr bool is_exit(const ValueGraph& graph, int node) {
  return graph.is<Final>(node) || graph.is<Stacked>(node);
}

/// A Scan node, taken apart.
struct ScanParts {
  struct Carried {
    int first;
    int carry;
    int next;
  };

  int scan;
  int trip;
  Extent trips;
  bool reversed;
  bool stops;
  Vector<Carried> carries;

  constexpr ScanParts(const ValueGraph& graph, int node)
      : scan(node),
        trip(graph.input(node, 0)),
        trips(graph.attributes(trip).integers("trips")[0]),
        reversed(graph.attributes(trip).integer("reversed") != 0),
        stops(Scan::stops(graph.attributes(node))) {
    const auto count = int(graph.attributes(scan).integer("carries"));
    for (int k = 1; k <= count; ++k) {
      carries.push(
          {graph.input(scan, k), graph.input(scan, count + k), graph.input(scan, 2 * count + k)});
    }
  }
};

/// The value of a Scan's body at every trip. `value` must be among what the Scan reads, directly
/// or not.
constexpr Symbol stacked(Symbol value, Symbol scan, int axis) {
  const ValueGraph& graph = scan.builder().graph;
  const Extent trips = graph.attributes(graph.input(scan.node(), 0)).integers("trips")[0];
  return add_op<Stacked>({{"axis", axis}, {"trips", trips}}, value, scan);
}

/// Writes one loop into a graph.
class LoopWriter {
 public:
  constexpr LoopWriter(Builder& builder, const Extent& trips, bool reversed)
      : trips_(trips),
        trip_(source<Trip>(builder, {ElementType::int64, {}},
                           builder.intern(Attributes{{"trips", trips}, {"reversed", reversed}}))) {}

  constexpr Symbol trip() const { return trip_; }
  constexpr Extent trips() const { return trips_; }

  constexpr Symbol row(Symbol x, int axis) const {
    return add_op<Row>({{"axis", axis}, {"trips", trips_}}, x, trip_);
  }

  constexpr Symbol carry(Symbol first) {
    const Symbol like = source<Uninitialized>(builder(), {first.element_type(), first.shape()});
    const int index = firsts_.push(own(first));
    const Symbol carry = add_op<Carry>({{"index", index}}, like, trip_);
    carries_.push(carry.node());
    return carry;
  }

  /// Gives the next value of a carry, in the order in which they were made.
  constexpr void pass_on(Symbol next) { nexts_.push(own(next)); }

  /// Allows `value`, and all that it reads, to be stacked.
  constexpr void keep(Symbol value) { values_.push(own(value)); }

  /// The Scan.
  constexpr Symbol close(BodyDraws draws = BodyDraws::none, bool stops = false) const {
    if (nexts_.size() != carries_.size()) {
      fail<GraphError>(concatenate("scan: the body must return as many carries as it takes; got ",
                                   nexts_.size(), " for ", carries_.size()));
    }
    Vector<int> operands{trip_.node()};
    for (const Vector<int>* list : {&firsts_, &carries_, &nexts_, &values_}) operands.append(*list);
    Vector<NodeAttribute> settings{{"carries", carries_.size()}};
    if (draws != BodyDraws::none) settings.push({"draws", int(draws)});
    if (stops) settings.push({"stops", 1});
    const int attributes = builder().intern(Attributes(settings));
    return {builder(),
            builder().apply(op_def<Scan>, operands.begin(), operands.size(), attributes)};
  }

 private:
  constexpr Builder& builder() const { return trip_.builder(); }
  constexpr int own(Symbol value) const { return node_in(builder(), value, {}); }

  Extent trips_;
  Symbol trip_;
  Vector<int> firsts_;
  Vector<int> carries_;
  Vector<int> nexts_;
  Vector<int> values_;
};

}  // namespace TENON_NAMESPACE::detail::ops
