#pragma once

// Files: weights and checkpoints as safetensors, and single tensors as .npy.

#include <tenon/core/begin_header.hpp>

#include <tenon/io/load.hpp>
#include <tenon/io/npy.hpp>
#include <tenon/io/save.hpp>

#include <tenon/core/end_header.hpp>
