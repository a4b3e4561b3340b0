#pragma once

// Files: weights and checkpoints as safetensors, and single tensors as .npy.

#include <tenon/core/begin_header.hpp>

#include <tenon/io/npy.hpp>
#include <tenon/io/weights.hpp>

#ifndef TENON_COMPILED
#include <tenon/io/weights_impl.hpp>
#include <tenon/workspace/workspace_impl.hpp>
#endif

#include <tenon/core/end_header.hpp>
