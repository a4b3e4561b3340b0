#pragma once

#include <cstdint>

#include <tenon/core/element.hpp>
#include <tenon/core/hash.hpp>

namespace TENON_NAMESPACE::detail {

enum class Action : std::uint8_t {
  constant,    // `bits`
  load,        // the operand's element
  index,       // the number of the operand's element, with no memory behind it
  compute,     // the arithmetic op whose id is `bits`, of the arguments
  cast,        // argument 0 as `element`
  check,       // argument 0, which must lie in [0, argument 1); the operand is where it came from
  take,        // the operand's element number (argument 0)
  accumulate,  // feeds argument 0 to the reduction whose id is `bits`
  finish,      // the total of the accumulate that is argument 0, which then starts afresh
  store,       // writes argument 0 to the operand's element
  add_at,      // adds argument 1 to the operand's element number (argument 0)
  put,         // like add_at, but overwrites; of repeated numbers, the last in loop order wins
};

/// One line of a kernel's body. Arguments are the numbers of earlier lines.
struct Instruction {
  Action action;
  ElementType element;
  int section;
  int arity;
  int arguments[3];
  int operand;
  std::uint64_t bits;

  constexpr Hash hash() const {
    return mix(bits, both(section, int(action) * element_type_count + int(element)),
               both(arguments[0], arguments[1]), both(arguments[2], operand));
  }
};

}  // namespace TENON_NAMESPACE::detail
