#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include <tenon/device/source/unit.hpp>

namespace TENON_NAMESPACE::detail::device {

/// A product that a vendor's library computes.
struct LibraryProduct {
  std::string_view library;  // or empty, if the product is generated
  int bias = none;           // the operand that it adds to each row
  int result = 2;            // the operand that it writes
};

/// How an accelerator runs one step: a library's product if there is one, then some functions.
struct Task {
  struct Launch {
    int function;
    Grid grid;
  };

  LibraryProduct product;
  std::vector<Launch> launches;
  Signature signature;
};

/// No name starts with another: Oclgrind would count the shared memory of both against the first.
inline std::string function_name(int function) { return fill("k$_", {function}); }

/// The device code of a schedule. It is made of sizes and ops alone, so no name that a user chose
/// can reach a compiler, and equal steps share their functions.
struct Program {
  using LibraryChoice = std::function<LibraryProduct(const Unit&)>;

  MemoryMap memory;
  int threads;  // in each work-group
  std::string source;
  std::vector<Task> tasks;  // by step
  int function_count = 0;

  Program(const Schedule& schedule, const Target& target, const LibraryChoice& choose = {});
};

}  // namespace TENON_NAMESPACE::detail::device
