#pragma once

#include <xtensor/containers/xarray.hpp>

#include <cstdint>

#include <tenon/core/namespace.hpp>

namespace TENON_NAMESPACE::datasets {

/// Examples to train on and examples to test on, one to a row, each with its label.
template <class Input, class Label = std::int32_t>
struct DataSet {
  struct Split {
    xt::xarray<Input, xt::layout_type::row_major> inputs;
    xt::xarray<Label, xt::layout_type::row_major> labels;
  };

  Split train;
  Split test;
};

}  // namespace TENON_NAMESPACE::datasets
