# cmake -DROOT=<scratch folder> -P check_includes_test.cmake
#
# check_includes.cmake accepts a small good tree, and names each fault put into it.
cmake_minimum_required(VERSION 3.25)
include("${CMAKE_CURRENT_LIST_DIR}/../support/expect_script.cmake")

function(write_header header)
  list(TRANSFORM ARGN REPLACE ".+" "#include \\0\n")
  file(WRITE "${ROOT}/include/tenon/${header}" ${ARGN})
endfunction()

# The good tree, but that `header` includes `included` alone.
function(expect_with header included complaint)
  file(REMOVE_RECURSE "${ROOT}/include")
  write_header(core/shape.hpp <array>)
  write_header(cpu/device.hpp <tenon/core/shape.hpp>)
  write_header(cpu/interpreter/tile.hpp <tenon/cpu/device.hpp>)
  write_header(tenon.hpp <tenon/cpu/device.hpp>)
  write_header(graph/graph.hpp <tenon/cpu/interpreter/tile.hpp>)
  write_header(graph.hpp <tenon/tenon.hpp> <tenon/graph/graph.hpp> <nlohmann/json.hpp>)
  write_header(${header} ${included})
  expect_script("${CMAKE_CURRENT_LIST_DIR}/check_includes.cmake" "${complaint}")
endfunction()

expect_with(io/save.hpp <tenon/cpu/interpreter/tile.hpp> "")
expect_with(core/text.hpp <tenon/cpu/device.hpp> "core/text.hpp includes tenon/cpu/device.hpp")
expect_with(io/save.hpp <tenon/graph.hpp> "io/save.hpp includes tenon/graph.hpp")
expect_with(core/text.hpp [["../cpu/device.hpp"]] "core/text.hpp must name")
expect_with(core/text.hpp <tenon/core/../cpu/device.hpp> "core/text.hpp must name")
expect_with(extra/text.hpp <array> "extra/text.hpp is in a folder that has no place")
expect_with(core/shape.hpp <nlohmann/json.hpp> "device.hpp -> tenon/core/shape.hpp -> nlohmann")
expect_with(cpu/device.hpp <tenon/cpu/interpreter/tile.hpp> "device.hpp -> tenon/cpu/interpreter")
expect_with(graph.hpp <nlohmann/json.hpp> "graph.hpp reaches nothing")

file(MAKE_DIRECTORY "${ROOT}/tests/extra")
expect_with(core/text.hpp <array> "tests/extra mirrors no folder")
file(REMOVE_RECURSE "${ROOT}/tests")
