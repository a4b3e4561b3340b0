# cmake -DROOT=<scratch folder> -P check_reference_test.cmake
#
# check_reference.cmake accepts a small good tree, and names each fault put into it.
cmake_minimum_required(VERSION 3.25)
include("${CMAKE_CURRENT_LIST_DIR}/../support/expect_script.cmake")

set(header [=[
namespace tenon {
namespace detail {
constexpr auto helper(auto x) { return x[0]; }
}  // namespace detail
namespace nn {
struct Options {};
template <Options O = Options{}>
constexpr auto layer(auto x) { return x; }
}  // namespace nn
inline constexpr Flag<1> flag{};
}  // namespace tenon
]=])
set(reference "\n| [Layers](page.md#layers) | `nn::layer`, `flag`; `nn::Options` |\n")
set(page "`layer<Options{}>(x)` takes `nn::Options` and `flag`.\n")

function(expect_with part old new complaint)
  string(REPLACE "${old}" "${new}" ${part} "${${part}}")
  file(WRITE "${ROOT}/include/tenon/nn/layer.hpp" "\n${header}")
  file(WRITE "${ROOT}/docs/reference.md" "${reference}")
  file(WRITE "${ROOT}/docs/page.md" "${page}")
  expect_script("${CMAKE_CURRENT_LIST_DIR}/check_reference.cmake" "${complaint}")
endfunction()

expect_with(header "helper" "aide" "")
expect_with(header "detail" "optim" "lacks optim::helper")
expect_with(header "auto layer" "auto level" "lists nn::layer, which no header declares")
expect_with(reference "`nn::layer`, " "" "lacks nn::layer")
expect_with(reference ", `flag`" "" "lacks flag")
expect_with(reference "`nn::Options`" "" "lacks nn::Options")
expect_with(page "layer" "player" "page.md does not describe nn::layer")
