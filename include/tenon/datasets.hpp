#pragma once

// Data sets in IDX, CIFAR and .npy files, their batches, and augmentation.

#include <tenon/core/begin_header.hpp>

#include <tenon/datasets/augmenter.hpp>
#include <tenon/datasets/batches.hpp>
#include <tenon/datasets/cifar.hpp>
#include <tenon/datasets/idx.hpp>
#include <tenon/datasets/mnist.hpp>
#include <tenon/datasets/npy.hpp>

#include <tenon/core/end_header.hpp>
