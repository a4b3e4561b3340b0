# Writes machine.sh, which exports the variables that common.sh describes.

cmake_minimum_required(VERSION 3.25)
project(survey LANGUAGES CXX)

add_subdirectory("${TENON_SOURCE}" tenon)

set(prefixes "")
foreach(folder IN ITEMS xsimd_DIR xtl_DIR xtensor_DIR nlohmann_json_DIR BoostHana_INCLUDE_DIR)
  if(NOT ${folder})
    set(prefixes "")
    break()
  endif()
  string(REGEX REPLACE "/(include|(share|lib[^/]*)(/[^/]+)?/cmake(/[^/]+)?)$" "" prefix
    "${${folder}}")
  list(APPEND prefixes "${prefix}")
endforeach()

# Asked of CMake and not of Tenon, whose answers the routes check.
find_package(OpenMP QUIET COMPONENTS CXX)
find_package(ZLIB QUIET)
find_library(libzip zip)
find_package(CUDAToolkit 12 QUIET)
find_package(OpenCL 1.2 QUIET)
set(extras $<$<BOOL:${OpenMP_CXX_FOUND}>:openmp> $<$<BOOL:${ZLIB_FOUND}>:zlib>
  $<$<BOOL:${libzip}>:libzip>)
set(devices $<$<BOOL:${CUDAToolkit_FOUND}>:cuda> $<$<BOOL:${OpenCL_FOUND}>:opencl>)

get_directory_property(version DIRECTORY "${TENON_SOURCE}" DEFINITION tenon_VERSION)
file(GENERATE OUTPUT machine.sh CONTENT "
export tenon_version='${version}'
export compiler_id='${CMAKE_CXX_COMPILER_ID}'
export prefixes='${prefixes}'
export extras='$<JOIN:${extras}, >'
export devices='$<JOIN:${devices}, >'
")
