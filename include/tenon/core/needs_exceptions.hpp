#pragma once
// The first include of each header for users whose code recovers from errors by catching them.

#include <tenon/core/config.hpp>

#if !TENON_EXCEPTIONS
#error "tenon: Graphs and accelerators need exceptions; typed plans on the CPU work without them"
// Only a missing file ends a compilation here, before more errors bury the one above.
#include <tenon-needs-exceptions>
#endif
