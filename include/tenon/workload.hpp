#pragma once

// Plans as lists of tasks: ExecutionWorkload, its streaming loop, and the Profiler.

#include <tenon/graph.hpp>

#include <tenon/core/begin_header.hpp>

#include <tenon/io/profiler.hpp>
#include <tenon/runtime/workload.hpp>

#include <tenon/core/end_header.hpp>
