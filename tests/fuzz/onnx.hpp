#pragma once

#include <tenon/onnx.hpp>

#include <span>
#include <stdexcept>

namespace tenon::testing {

/// Whether the importer of ONNX models accepts these bytes. Anything that this throws is a finding.
inline bool feed_onnx(std::span<const unsigned char> content, const OnnxOptions& options = {}) {
  Workspace ws;
  try {
    load_onnx(content, ws, options);
    return true;
  } catch (const FileError&) {   // NOLINT(bugprone-empty-catch): both refusals go on below
  } catch (const GraphError&) {  // NOLINT(bugprone-empty-catch)
  }
  if (!ws.tensors().empty()) throw std::logic_error("a failed import created variables");
  return false;
}

}  // namespace tenon::testing
