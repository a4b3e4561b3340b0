# tests/ mirrors include/tenon/. The *_test.cpp files of a folder make one executable,
# <folder>_tests, unless the folder has a CMakeLists.txt to say otherwise.

set(TENON_SHARED_DATA_DIR "${PROJECT_SOURCE_DIR}/../shared/data"
  CACHE PATH "Files from other projects, for the tests that load them")

include(join.cmake)

find_package(Threads REQUIRED)
link_libraries(Threads::Threads)
include_directories("${CMAKE_CURRENT_SOURCE_DIR}")
add_compile_definitions("TENON_SOURCE_DIR=\"${PROJECT_SOURCE_DIR}\""
  "TENON_SHARED_DATA_DIR=\"${TENON_SHARED_DATA_DIR}\"")

# Most tests take the compiled form, so that what they have in common is built once.
tenon_add_library(test_tenon "${PROJECT_SOURCE_DIR}/src")
tenon_configure_target(test_tenon)
set(unoptimised $<$<NOT:$<CXX_COMPILER_ID:MSVC>>:-O0>) # for code in which no kernel is on trial
set_source_files_properties(../src/device.cpp ../src/io.cpp ../src/mxnet.cpp
  PROPERTIES COMPILE_OPTIONS ${unoptimised})
if(NOT MSVC AND NOT TENON_SANITIZE)
  set_source_files_properties(../src/graph.cpp PROPERTIES COMPILE_OPTIONS -Og)
endif()

include(precompile.cmake)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(test_support STATIC ${support_sources})
tenon_configure_target(test_support)
set_target_properties(test_support PROPERTIES UNITY_BUILD ${TENON_JOIN_TESTS}
  UNITY_BUILD_CODE_BEFORE_INCLUDE "// NOLINTNEXTLINE(*-include)")
tenon_link_devices(test_support)
target_link_libraries(test_support PUBLIC test_tenon PRIVATE Catch2::Catch2)
tenon_use_precompiled(test_support UNOPTIMISED)

# The reference does much of the tests' arithmetic, so it is always optimised.
set_source_files_properties(support/reference.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON
  SKIP_PRECOMPILE_HEADERS ON COMPILE_OPTIONS $<$<NOT:$<CXX_COMPILER_ID:MSVC>>:-O2>)

# The importer of ONNX models is compiled once, for its tests and for run_graph.
if(TARGET tenon::onnx)
  add_library(test_onnx STATIC ../src/onnx/importer.cpp)
  tenon_configure_target(test_onnx)
  target_link_libraries(test_onnx PUBLIC test_tenon tenon::onnx)
  target_compile_definitions(test_onnx PUBLIC TENON_ONNX_COMPILED)
  tenon_use_precompiled(test_onnx UNOPTIMISED)
endif()

# tenon_add_test(<name> [HEADER_ONLY | PORTABLE] SOURCES <file>... [OPTIONS <flag>...])
#
# Adds a Catch2 executable and registers its cases as "<name without _tests>: <case>". OPTIONS come
# last on the compiler's command line, so they win. HEADER_ONLY leaves out the compiled form of Tenon
# and the support library, so that they apply to all the code. PORTABLE also leaves out -march=native.
function(tenon_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "HEADER_ONLY;PORTABLE" "" "SOURCES;OPTIONS")
  add_executable(${name} ${arg_SOURCES})
  if(arg_PORTABLE)
    tenon_configure_target(${name} PORTABLE)
  elseif(arg_HEADER_ONLY)
    tenon_configure_target(${name})
  else()
    tenon_configure_target(${name})
    target_link_libraries(${name} PRIVATE test_support)
    if(name MATCHES "^(bulk|datasets|device|docs|expr|graph|import|io|nn|ops|optim|plan|tools)_")
      tenon_use_precompiled(${name} UNOPTIMISED) # the kernels on trial there are the library's
    elseif(NOT arg_OPTIONS)
      tenon_use_precompiled(${name})
    endif()
  endif()
  target_compile_options(${name} PRIVATE ${arg_OPTIONS})
  target_link_libraries(${name} PRIVATE Catch2::Catch2WithMain)

  # Skips are told by Catch2's summary. Its exit code for them, 4, can also mean four failures.
  string(REGEX REPLACE "_tests?$" "" subject ${name})
  catch_discover_tests(${name} TEST_PREFIX "${subject}: "
    PROPERTIES SKIP_REGULAR_EXPRESSION "test cases: +1 . 1 skipped")
endfunction()

# TSan cannot be combined with ASan, and some kernels' address layouts stop it from starting.
if(NOT TENON_SANITIZE)
  include(CheckCXXSourceRuns)
  set(CMAKE_REQUIRED_FLAGS -fsanitize=thread)
  check_cxx_source_runs("int main() {}" TENON_CAN_RUN_TSAN)
  unset(CMAKE_REQUIRED_FLAGS)
endif()

# As tenon_add_test, under TSan where that runs.
function(tenon_add_threads_test name)
  if(TENON_CAN_RUN_TSAN AND NOT TENON_SANITIZE)
    tenon_add_test(${name} HEADER_ONLY ${ARGN})
    target_compile_options(${name} PRIVATE -fsanitize=thread)
    target_link_options(${name} PRIVATE -fsanitize=thread)
  else()
    tenon_add_test(${name} ${ARGN})
    string(REPLACE _tests ": under TSan" test ${name})
    tenon_skip_test("${test}" "TSan cannot run in this build")
  endif()
endfunction()

if(NOT TENON_LONG_TESTS)
  tenon_skip_test("the long tests, which the preset long runs" "TENON_LONG_TESTS is off")
endif()

# What the tests on CUDA need.
add_custom_target(gpu_checks)

file(GLOB own_lists CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" */CMakeLists.txt)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" *_test.cpp)

# These folders use the same plans and the same counting allocator, so they share a program.
set(folders_of_plan "plan|workload|workspace")

set(folders ${sources} ${own_lists})
list(TRANSFORM folders REPLACE "/.*" "")
list(TRANSFORM folders REPLACE "^(${folders_of_plan})$" plan)
list(REMOVE_DUPLICATES folders)
foreach(folder IN LISTS folders)
  if("${folder}/CMakeLists.txt" IN_LIST own_lists)
    add_subdirectory(${folder})
  else()
    set(folder_sources ${sources})
    set(joined ${folder} ${folders_of_${folder}})
    list(JOIN joined "|" joined)
    list(FILTER folder_sources INCLUDE REGEX "^(${joined})/")
    tenon_join_sources(${folder}_tests folder_sources)
    tenon_add_test(${folder}_tests SOURCES ${folder_sources})
  endif()
endforeach()

# tests/import/onnx/ reports a skip without these.
if(TARGET tenon::onnx)
  target_link_libraries(import_tests PRIVATE test_onnx)
  target_compile_definitions(import_tests PRIVATE TENON_WITH_ONNX)
endif()
