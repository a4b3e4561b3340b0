#pragma once

// The devices Cuda and Auto. It needs the CUDA toolkit's headers, and links to none of its
// libraries.

#include <tenon/core/needs_exceptions.hpp>
#include <tenon/tenon.hpp>

#include <tenon/core/begin_header.hpp>

#include <tenon/device/auto.hpp>
#include <tenon/device/cuda/device.hpp>
#include <tenon/device/cuda/span.hpp>

#ifndef TENON_COMPILED
#include <tenon/device/offloader_impl.hpp>
#endif

#include <tenon/core/end_header.hpp>
