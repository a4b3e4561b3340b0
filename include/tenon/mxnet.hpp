#pragma once

// MXNet's models: symbol files as typed Graphs, and .params files as variables.

#include <tenon/graph.hpp>
#include <tenon/io.hpp>

#include <tenon/core/begin_header.hpp>

#include <tenon/import/mxnet/import.hpp>

#ifndef TENON_COMPILED
#include <tenon/import/mxnet/params_impl.hpp>
#include <tenon/import/mxnet/translate_impl.hpp>
#endif

#include <tenon/core/end_header.hpp>
