#pragma once

#include <tenon/mxnet.hpp>

#include <span>
#include <stdexcept>

namespace tenon::testing {

/// Whether the reader of .params files accepts these bytes. Anything that this throws is a finding.
inline bool feed_params(std::span<const unsigned char> content) {
  Workspace ws;
  try {
    mxnet::load_params(ws, content);
  } catch (const FileError&) {
    if (!ws.tensors().empty()) throw std::logic_error("a failed load created variables");
    return false;
  }
  mxnet::load_params(ws, content);  // now into variables that exist, which must suit it
  return true;
}

}  // namespace tenon::testing
