cmake_minimum_required(VERSION 3.25)

file(STRINGS include/tenon/core/version.hpp version REGEX "^#define TENON_VERSION_")
string(REGEX MATCHALL "[0-9]+" version "${version}")
list(JOIN version . version)
project(tenon VERSION ${version} DESCRIPTION "Tensor programs as C++ types" LANGUAGES CXX)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS include/tenon/core/version.hpp)

option(TENON_PROVIDE_DEPENDENCIES "Download the dependencies that are not installed" OFF)
option(TENON_WITH_OPENMP "Run the threads of Cpu{.threads = n} by OpenMP, if it is found" ON)
option(TENON_WITH_ZLIB "Read .gz data with zlib, if it is found" ON)
option(TENON_WITH_LIBZIP "Load .pt and .npz files with libzip, if it is found" ON)
option(TENON_WITH_CUDA "Define tenon::cuda, if the CUDA toolkit is found" ON)
option(TENON_WITH_OPENCL "Define tenon::opencl, if OpenCL is found" ON)
option(TENON_WITH_MPI "Define tenon::mpi, if MPI is found" ${PROJECT_IS_TOP_LEVEL})
set(TENON_WITH_ONNX AUTO CACHE STRING
  "Define tenon::onnx: AUTO if protozero is found; ON, which requires or provides it; or OFF")
option(TENON_INSTALL "Generate the install rules" ${PROJECT_IS_TOP_LEVEL})

if(PROJECT_IS_TOP_LEVEL)
  option(BUILD_TESTING "Build the tests, which need Catch2" ON)
  option(TENON_LONG_TESTS "Also test the examples, MPI, and other compiler flags such as TSan" ON)
  option(TENON_BUILD_EXAMPLES "Build the examples" ${BUILD_TESTING})
  option(TENON_BUILD_HEAVY_EXAMPLES "Also build those of large models, in examples/heavy" OFF)
  option(TENON_BUILD_BENCHMARKS "Build the benchmarks" OFF)
  option(TENON_BUILD_FUZZERS "Build the libFuzzer targets among the tests, which need clang" OFF)
  option(TENON_NATIVE "Build Tenon's own programs with -march=native" OFF)
  option(TENON_WERROR "Build Tenon's own programs with -Werror" OFF)
  option(TENON_SANITIZE "Build Tenon's own programs with ASan and UBSan" OFF)
endif()

include(cmake/dependencies.cmake)

add_library(tenon INTERFACE)
add_library(tenon::tenon ALIAS tenon)
target_include_directories(tenon INTERFACE "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>")
target_compile_features(tenon INTERFACE cxx_std_20)
target_link_libraries(tenon INTERFACE xtensor xsimd BoostHana::BoostHana
  nlohmann_json::nlohmann_json)

# The compiler itself differentiates and fuses a model, which takes more steps than it allows by
# default. The flags that raise its limits are in files, which Conan and plain compilers read too.
foreach(compiler IN ITEMS gcc clang msvc clang-cl)
  file(STRINGS cmake/${compiler}.flags tenon_${compiler}_flags)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS cmake/${compiler}.flags)
endforeach()
# On Windows, g++ would spill AVX registers with aligned moves, to a stack that is not so aligned.
set(tenon_mingw_flags -Wa,-mbig-obj -Wa,-muse-unaligned-vector-move)
target_compile_options(tenon INTERFACE
  "$<$<COMPILE_LANG_AND_ID:CXX,GNU>:${tenon_gcc_flags};$<$<PLATFORM_ID:Windows>:${tenon_mingw_flags}>>"
  "$<$<COMPILE_LANG_AND_ID:CXX,MSVC>:${tenon_msvc_flags}>")

include(cmake/extras.cmake)
tenon_link_extras(tenon)

include(cmake/compiled.cmake)
tenon_define_compiled("${PROJECT_SOURCE_DIR}/src")

include(cmake/devices.cmake)
if(TENON_WITH_CUDA)
  tenon_find_cuda(GLOBAL)
endif()
if(TENON_WITH_OPENCL)
  tenon_find_opencl(GLOBAL)
endif()

include(cmake/mpi.cmake)
if(TENON_WITH_MPI)
  tenon_find_mpi(GLOBAL)
endif()

include(cmake/dispatch.cmake)
include(cmake/models.cmake)
set_property(GLOBAL PROPERTY tenon_sources "${PROJECT_SOURCE_DIR}/src")
if(TENON_WITH_ONNX)
  tenon_find_onnx(GLOBAL)
endif()

if(TENON_INSTALL)
  include(cmake/install.cmake)
endif()

if(NOT PROJECT_IS_TOP_LEVEL)
  return() # a parent project gets the library and nothing else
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
