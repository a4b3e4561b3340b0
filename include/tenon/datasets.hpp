#pragma once

#include <tenon/core/push_macros.hpp>

#include <tenon/datasets/batches.hpp>
#include <tenon/datasets/idx.hpp>
#include <tenon/datasets/mnist.hpp>

#include <tenon/core/pop_macros.hpp>
