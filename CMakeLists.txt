cmake_minimum_required(VERSION 3.25)
project(tenon VERSION 0.1.0 DESCRIPTION "Tensor programs as C++ types" LANGUAGES CXX)

if(PROJECT_IS_TOP_LEVEL)
  option(BUILD_TESTING "Build the tests, which need Catch2" ON)
else()
  set(BUILD_TESTING OFF) # in this folder only, whatever the parent project chose for itself
endif()
option(TENON_BUILD_EXAMPLES "Build the examples" ${BUILD_TESTING})
option(TENON_BUILD_HEAVY_EXAMPLES "Also build those of large models, in examples/heavy" OFF)
option(TENON_BUILD_BENCHMARKS "Build the benchmarks" OFF)
option(TENON_BUILD_FUZZERS "Build the libFuzzer targets among the tests, which need clang" OFF)
option(TENON_INSTALL "Generate the install rules" ${PROJECT_IS_TOP_LEVEL})
option(TENON_PROVIDE_DEPENDENCIES "Download the dependencies that are not installed" OFF)
option(TENON_WITH_OPENMP "Run the threads of Cpu{.threads = n} by OpenMP, if it is found" ON)
option(TENON_NATIVE "Build Tenon's own programs with -march=native" OFF)
option(TENON_WERROR "Build Tenon's own programs with -Werror" OFF)
option(TENON_SANITIZE "Build Tenon's own programs with ASan and UBSan" OFF)

include(cmake/dependencies.cmake)

add_library(tenon INTERFACE)
add_library(tenon::tenon ALIAS tenon)
target_include_directories(tenon INTERFACE "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>")
target_compile_features(tenon INTERFACE cxx_std_20)
target_link_libraries(tenon INTERFACE xtensor xsimd BoostHana::BoostHana
  nlohmann_json::nlohmann_json)

# The compiler itself differentiates and fuses a model, which takes more steps than it allows by
# default. conan/conanfile.py and docs/building.md list the same flags.
target_compile_options(tenon INTERFACE
  $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-fconstexpr-ops-limit=4294967296>
  $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-fconstexpr-loop-limit=16777216>
  $<$<COMPILE_LANG_AND_ID:CXX,Clang,AppleClang>:-fconstexpr-steps=2147483647>
  $<$<COMPILE_LANG_AND_ID:CXX,Clang,AppleClang>:-fbracket-depth=2048>)

if(ZLIB_FOUND)
  target_link_libraries(tenon INTERFACE ZLIB::ZLIB)
  target_compile_definitions(tenon INTERFACE TENON_WITH_ZLIB)
endif()

if(TENON_WITH_OPENMP AND OpenMP_CXX_FOUND)
  target_link_libraries(tenon INTERFACE $<BUILD_INTERFACE:OpenMP::OpenMP_CXX>)
endif()

include(cmake/devices.cmake)
tenon_find_cuda()
tenon_find_opencl()

if(TENON_INSTALL)
  include(cmake/install.cmake)
endif()

include(cmake/programs.cmake)
if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()
if(TENON_BUILD_EXAMPLES)
  add_subdirectory(examples)
endif()
if(TENON_BUILD_BENCHMARKS)
  add_subdirectory(benchmarks)
endif()
