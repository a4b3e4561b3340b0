#pragma once

#include <tenon/core/begin_header.hpp>

#include <tenon/datasets/batches.hpp>
#include <tenon/datasets/idx.hpp>
#include <tenon/datasets/mnist.hpp>

#include <tenon/core/end_header.hpp>
