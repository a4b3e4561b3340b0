#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include <tenon/device/source/unit.hpp>

namespace tenon::detail::device {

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
  Index scratch_bytes = 0;
};

inline std::string function_name(int function) { return fill("k$", {function}); }

/// The device code of a schedule. It is made of sizes and ops alone, so no name that a user chose
/// can reach a compiler, and equal steps share their functions.
class Program {
 public:
  using LibraryChoice = std::function<LibraryProduct(const Unit&)>;

  std::string source;
  std::vector<Task> tasks;  // by step

  Program(const Schedule& schedule, const Target& target, const LibraryChoice& choose = {});

  int function_count() const { return int(functions_.size()); }

 private:
  int add(const std::string& text, const Target& target) {
    const auto [entry, is_new] = functions_.try_emplace(text, function_count());
    if (is_new)
      source += fill("\nKERNEL($) $$", {target.threads, function_name(entry->second), text});
    return entry->second;
  }

  std::map<std::string, int> functions_;
};

}  // namespace tenon::detail::device
