#pragma once

// Plans as lists of tasks: ExecutionWorkload, its streaming loop, and the Profiler.

#include <tenon/graph.hpp>

#include <tenon/core/begin_header.hpp>

#include <tenon/workload/profiler.hpp>
#include <tenon/workload/workload.hpp>

#include <tenon/core/end_header.hpp>
