#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>

#include <tenon/core/namespace.hpp>

// What a failed download leaves under a file's name. No format that Tenon reads begins like these.
namespace TENON_NAMESPACE::detail {

/// How many of a file's first bytes failed_download looks at.
inline constexpr std::size_t failed_download_bytes = 1024;

/// If `content` begins as a Git LFS pointer or a web page does, an error message that says which.
/// Otherwise an empty string.
inline std::string failed_download(std::string_view content) {
  std::string start(content.substr(0, failed_download_bytes));
  constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
  if (start.starts_with(byte_order_mark)) start.erase(0, byte_order_mark.size());
  start.erase(0, start.find_first_not_of(" \t\r\n"));
  std::ranges::transform(start, start.begin(),
                         [](char c) { return c >= 'A' && c <= 'Z' ? char(c - 'A' + 'a') : c; });
  if (start.starts_with("version https://git-lfs")) {
    return "this is a Git LFS pointer, not the file that it stands for: fetch that with "
           "`git lfs pull`";
  }
  for (const char* tag : {"<!doctype", "<html", "<head", "<body", "<meta", "<title", "<script",
                          "<style", "<link", "<div", "<h1>", "<a href", "<!--", "<?xml"}) {
    if (!start.starts_with(tag)) continue;
    return "this is a web page (HTML or XML), not the file that was wanted: download it again from "
           "the link to the raw file, signed in if the site asks for that";
  }
  return "";
}

}  // namespace TENON_NAMESPACE::detail
