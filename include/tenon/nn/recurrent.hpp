#pragma once

#include <tenon/expr/custom.hpp>
#include <tenon/expr/scan.hpp>
