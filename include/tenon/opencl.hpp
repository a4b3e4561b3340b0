#pragma once

// The devices OpenCl and Auto. It needs the OpenCL headers and loader.

#include <tenon/core/needs_exceptions.hpp>
#include <tenon/tenon.hpp>

#include <tenon/core/begin_header.hpp>

#include <tenon/device/auto.hpp>
#include <tenon/device/opencl/device.hpp>

#ifndef TENON_COMPILED
#include <tenon/device/offloader_impl.hpp>
#endif

#include <tenon/core/end_header.hpp>
