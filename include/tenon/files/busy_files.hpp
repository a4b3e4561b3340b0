#pragma once

#include <tenon/core/namespace.hpp>

#ifdef _WIN32
#include <chrono>
#include <thread>
#endif

// Windows renames no file that is open, replaces none, and opens none that is being renamed. So
// loads, saves and virus scanners stand in each other's way for a moment. Other systems let them
// be.
namespace TENON_NAMESPACE::detail {

#ifdef _WIN32

/// Follows the system's reason for not replacing a file.
inline constexpr const char* busy_file_hint = " (Windows cannot replace a file that is open)";

/// Repeats `attempt` until it returns true, for two seconds at most. Any failure is tried again,
/// since streams give no cause, and MinGW reports a busy file as an I/O error.
bool retry_while_busy(const auto& attempt) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(2);
  while (!attempt()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return true;
}

#else

inline constexpr const char* busy_file_hint = "";

bool retry_while_busy(const auto& attempt) { return attempt(); }

#endif

}  // namespace TENON_NAMESPACE::detail
