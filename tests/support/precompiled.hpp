#pragma once

// The precompiled header of the tests.

#include <tenon/datasets.hpp>
#include <tenon/graph.hpp>
#include <tenon/io.hpp>
#include <tenon/models.hpp>
#include <tenon/mxnet.hpp>

#include <fstream>
#include <nlohmann/json.hpp>
#include <random>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
