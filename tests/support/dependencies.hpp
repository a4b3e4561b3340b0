#pragma once

// The precompiled header of the tests.

#include <tenon/core/begin_header.hpp>

#include <xsimd/xsimd.hpp>

#include <tenon/core/end_header.hpp>

#include <boost/hana/map.hpp>
#include <boost/hana/string.hpp>
#include <boost/hana/tuple.hpp>
#include <filesystem>
#include <fstream>
#include <map>
#include <memory_resource>
#include <mutex>
#include <nlohmann/json.hpp>
#include <random>
#include <xtensor/containers/xadapt.hpp>
#include <xtensor/containers/xarray.hpp>
#include <xtensor/containers/xtensor.hpp>

#include <catch2/catch_test_macros.hpp>
