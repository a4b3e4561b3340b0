#pragma once

// ONNX models as Graphs. This header, and no other, needs protozero.
//
// The importer is compiled in each unit that includes it, unless the whole program defines
// TENON_ONNX_COMPILED and compiles src/onnx/importer.cpp once.

#include <tenon/graph.hpp>
#include <tenon/io.hpp>

#include <tenon/core/begin_header.hpp>

#include <tenon/import/onnx/import.hpp>

#ifndef TENON_ONNX_COMPILED
#include <tenon/import/onnx/import_impl.hpp>
#endif

#include <tenon/core/end_header.hpp>
