// The importer of ONNX models, for a program that defines TENON_ONNX_COMPILED. It lies apart from
// the sources of tenon::compiled, which must build without protozero.

#include <tenon/onnx.hpp>

#include <tenon/import/onnx/import_impl.hpp>
