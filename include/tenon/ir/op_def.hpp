#pragma once

#include <cstdint>
#include <string_view>

#include <tenon/core/hash.hpp>
#include <tenon/core/size.hpp>
#include <tenon/ir/signature.hpp>

namespace TENON_NAMESPACE {
class Symbol;
}

namespace TENON_NAMESPACE::detail {

struct Call;
struct ValueGraph;

/// How the passes treat an op.
enum class OpKind : std::uint8_t {
  leaf,         // a named input or variable
  source,       // made from nothing: constants and index ramps
  elementwise,  // has arithmetic, and broadcasts
  reduction,
  view,       // rearranges indices and moves nothing
  primitive,  // any other op with a kernel
  host,       // runs on the host: a user's function, or one of Tenon's routines
  loop,       // a part of a scan
  composite,  // expands into other ops
  directive,  // speaks to a pass, which removes it: grad, assign, training
  unknown,    // carried along, and an error only if it has to run
};

/// How long the arithmetic of an elementwise op takes, on floats.
enum class Cost : std::uint8_t {
  quick,       // one instruction, and a quick one
  slow,        // a division, a root or a call
  long_chain,  // many inlined instructions, each waiting for the last
};

inline constexpr int any_number = 1 << 20;

/// A dense tensor in the host's memory.
struct HostOperand {
  void* address;
  const SizedShape* shape;
};

/// Fills the last of its operands from the others. It may throw.
using HostKernel = void (*)(const HostOperand* operands, Sizes n);

inline constexpr int most_host_operands = 16;

/// Passes that only some ops need, and that a program without those never compiles.
struct OwnPasses {
  ValueGraph (*after_resolve)(ValueGraph);
  ValueGraph (*last)(ValueGraph);
};

/// An op as a value. It is made by op_def from the struct that defines the op, which has:
///   name, kind, arity    and max_arity if the number of operands varies
///   infer(Signature&)    its type rule, unless it is a leaf or its type is given with it
///   expand(Call)         if it is composite
///   run                  its HostKernel, if it is of the kind `host` and is no ops::Routine
///   differentiate(Call, g, i)   the gradient of operand i, given g, that of the result. A
///                        composite without one is differentiated through its expansion.
///   is_internal          true if graphs cannot name it, since its type rule trusts its operands
///   is_expanded_first    true of a composite whose expansion holds directives, such as assign
///   is_collective        true of a host step that only a Distributed device can run
///   passes               the OwnPasses that a graph with this op needs
///   takes_halves         true if an operand may be bfloat16 or float16, as any view's may
///   compute, cost        if it is arithmetic that devices run
///   is_exact             true if that is exactly rounded, so that constants can be folded
/// A rule whose first parameter is `auto` costs nothing to compile in a program without the op.
struct OpDef {
  std::string_view name;
  Hash id;
  OpKind kind;
  int min_arity;
  int max_arity;
  bool has_gradient;
  bool is_internal;
  TensorInfo (*infer)(Signature&);
  Symbol (*expand)(const Call&);
  Symbol (*differentiate)(const Call&, Symbol, int);
  HostKernel run;
  bool is_routine = false;
  bool may_throw = false;  // of a host call
  bool is_expanded_first = false;
  bool is_custom = false;  // a user's op, whose gradient need not be linear or have its own
  bool takes_halves = false;
  bool is_collective = false;
  const OwnPasses* passes = nullptr;
  const int* batch_dims = nullptr;  // by operand, if a user's op declares them

  /// Applies the type rule, with the checks that every op shares.
  constexpr TensorInfo check(Signature& signature) const {
    const int arity = signature.arity();
    if (!signature.require(arity >= min_arity && arity <= max_arity, "wrong number of operands")) {
      return {};
    }
    Index bound = 0;
    for (const TensorInfo& input : signature.inputs) {
      if (!signature.require(has_one_unnamed_size(input.shape, bound),
                             "a plan has one upto<N> size"))
        return {};
      if (!signature.require(takes_halves || !is_half(input.element),
                             "16-bit floats are for storage; cast them to float")) {
        return {};
      }
    }
    const TensorInfo type = infer(signature);
    signature.require(signature.attributes.misread().empty(),
                      "an attribute has the wrong kind of value");
    const std::string_view fault = shape_fault(type.shape);
    return signature.require(fault.empty(), fault) ? type : TensorInfo{};
  }
};

template <class Op>
inline constexpr Hash op_id = hash_of(Op::name);

template <class Op>
consteval OpDef define_op() {
  OpDef def{Op::name, op_id<Op>, Op::kind, Op::arity, Op::arity, false, false, {}, {}, {}, {}};
  if constexpr (requires { Op::max_arity; }) def.max_arity = Op::max_arity;
  if constexpr (requires { Op::is_internal; }) def.is_internal = Op::is_internal;
  def.is_expanded_first = requires { Op::is_expanded_first; };
  def.takes_halves = Op::kind == OpKind::view || Op::kind == OpKind::loop ||
                     Op::kind == OpKind::directive || requires { Op::takes_halves; };
  if constexpr (requires { Op::passes; }) def.passes = &Op::passes;
  if constexpr (requires(Signature& s) { Op::infer(s); }) def.infer = &Op::infer;
  if constexpr (requires(const Call& call) { Op::expand(call); }) def.expand = &Op::expand;
  if constexpr (requires { Op::is_routine; }) {
    def.is_routine = true;
    def.may_throw = Op::may_throw;
  } else if constexpr (requires { Op::is_collective; }) {
    def.is_collective = def.may_throw = true;
  } else if constexpr (Op::kind == OpKind::host) {
    def.run = &Op::run;
    def.may_throw = true;
  }
  if constexpr (requires(const Call& call, Symbol& g) { Op::differentiate(call, g, 0); }) {
    def.differentiate = &Op::differentiate;
    def.has_gradient = true;
  }
  return def;
}

template <class Op>
inline constexpr OpDef op_def = define_op<Op>();

}  // namespace TENON_NAMESPACE::detail
