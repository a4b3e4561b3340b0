#pragma once

// Large batches over several devices: model packages, DevContext and BulkLayer.

#include <tenon/graph.hpp>
#include <tenon/io.hpp>

#include <tenon/core/begin_header.hpp>

#include <tenon/bulk/bulk_layer.hpp>
#include <tenon/bulk/dev_context.hpp>
#include <tenon/bulk/package.hpp>

#include <tenon/core/end_header.hpp>
