#include <special/two_units.hpp>

namespace tenon::checks {

UnitResult run_with_avx2(const std::array<float, 48>& values) { return run_in_this_unit(values); }

}  // namespace tenon::checks
