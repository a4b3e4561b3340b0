#pragma once

// The precompiled header of the tests.

// g++ 12 would forget the pragmas that quieten its AVX-512 intrinsics.
#ifdef __clang__
#include <xsimd/xsimd.hpp>
#endif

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
