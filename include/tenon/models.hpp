#pragma once

// Whole models, as functions of their input: ResNet-18, VGG, WideResNet and BERT.

#include <tenon/core/begin_header.hpp>

#include <tenon/models/bert.hpp>
#include <tenon/models/resnet.hpp>
#include <tenon/models/vgg.hpp>
#include <tenon/models/wide_resnet.hpp>

#include <tenon/core/end_header.hpp>
