// Loading and saving weights.

#include <tenon/io.hpp>

#include <tenon/io/weights_impl.hpp>
