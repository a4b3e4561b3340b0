# Obtains missing dependencies at pinned versions, from conda-forge or else from their sources.

include(FetchContent)

set(tenon_xsimd_version 13.2.0)
set(tenon_xtl_version 0.8.2)
set(tenon_xtensor_version 0.27.1)
set(tenon_boost_version 1.91.0)
set(tenon_hana_version 1.90.0) # on its own, as sources
set(tenon_json_version 3.12.0)
set(tenon_protozero_version 1.7.1) # which conda-forge lacks
set(tenon_catch2_version 3.5.4) # later conda-forge builds need a newer libstdc++ than g++ 12's

# The SHA-256 of each source archive, as the recipe of conda-forge, Conan or Bazel has it.
set(tenon_xsimd_hash edd8cd3d548c185adc70321c53c36df41abe64c1fe2c67bc6d93c3ecda82447a)
set(tenon_xtl_hash 8fb38d6a5856aab5740d2ccb3d791d289f648d4cc506b94a1338fe5fce100c11)
set(tenon_xtensor_hash 117c192ae3b7c37c0156dedaa88038e0599a6b264666c3c6c2553154b500fe23)
set(tenon_hana_hash fd038105fa9ee0772e8b287cabfb607d8b8a8227b4e75ff1d6476fab2c8f78bc)
set(tenon_json_hash 4b92eb0c06d10683f7447ce9406cb97cd4b453be18d7279320f7b2f025c10187)
set(tenon_protozero_hash 27e0017d5b3ba06d646a3ec6391d5ccc8500db821be480aefd2e4ddc3de5ff99)
set(tenon_catch2_hash b7754b711242c167d8f60b890695347f90a1ebc95949a045385114165d606dbb)

set(tenon_xsimd_packages xsimd=${tenon_xsimd_version})
set(tenon_xtensor_packages xtensor=${tenon_xtensor_version} xtl=${tenon_xtl_version})
set(tenon_hana_packages libboost-headers=${tenon_boost_version})
set(tenon_json_packages nlohmann_json=${tenon_json_version})
set(tenon_catch2_packages catch2=${tenon_catch2_version})

find_program(TENON_CONDA NAMES micromamba mamba conda
  DOC "Installs missing dependencies from conda-forge; OFF fetches their sources instead")

# Tenon's own builds share one folder. Under a parent project the sources may be read-only.
if(PROJECT_IS_TOP_LEVEL)
  set(tenon_owned_dir "${PROJECT_SOURCE_DIR}")
else()
  set(tenon_owned_dir "${PROJECT_BINARY_DIR}")
endif()
set(TENON_DEPENDENCY_DIR "${tenon_owned_dir}/.deps" CACHE PATH "Where TENON_CONDA installs")

# Defines the targets of the dependency `name`, and sets `lack` as tenon_find_<name> does.
function(tenon_provide name lack)
  tenon_install_with_conda(${name} prefix)
  if(prefix)
    list(PREPEND CMAKE_PREFIX_PATH "${prefix}" "${prefix}/Library")
    list(PREPEND CMAKE_FIND_ROOT_PATH "${prefix}") # a cross build looks nowhere else
    cmake_language(CALL tenon_find_${name} line)
  else()
    cmake_language(CALL tenon_fetch_${name})
    set(line "")
  endif()
  set(${lack} "${line}" PARENT_SCOPE)
endfunction()

# Sets `result` to a prefix under TENON_DEPENDENCY_DIR that holds the dependency, or to nothing.
#
# Each dependency has its own prefix, so that it cannot shadow one that was found installed.
# --no-deps keeps conda's libstdc++ out, where no rpath or library path can pick it up.
function(tenon_install_with_conda name result)
  set(${result} "" PARENT_SCOPE)
  if(NOT TENON_CONDA OR NOT tenon_${name}_packages)
    return()
  endif()

  set(packages ${tenon_${name}_packages})
  string(REGEX REPLACE "[=;]" "-" folder "${packages}")
  set(prefix "${TENON_DEPENDENCY_DIR}/${folder}")
  file(LOCK "${TENON_DEPENDENCY_DIR}" DIRECTORY GUARD FUNCTION) # builds may share the folder
  if(NOT EXISTS "${prefix}/complete")
    message(STATUS "Installing ${folder} from conda-forge into ${TENON_DEPENDENCY_DIR}")
    file(REMOVE_RECURSE "${prefix}")
    execute_process(
      COMMAND "${TENON_CONDA}" create --yes --quiet --no-deps --prefix "${prefix}"
              --override-channels --channel conda-forge ${packages}
      RESULT_VARIABLE status OUTPUT_VARIABLE log ERROR_VARIABLE log)
    if(NOT status EQUAL 0)
      message(WARNING "${TENON_CONDA} failed, so the sources will be fetched instead:\n${log}")
      return()
    endif()
    file(TOUCH "${prefix}/complete")
  endif()
  set(${result} "${prefix}" PARENT_SCOPE)
endfunction()

# Defines `target` from a repository's include/ folder. Its own build is not run: an imported target
# brings system headers and no install rules, exactly as an installed package does.
function(tenon_fetch_headers target repository tag)
  cmake_path(GET repository FILENAME name)
  string(PREPEND name tenon_) # names are global, and the parent project may fetch its own `json`
  message(STATUS "Fetching ${repository} ${tag}")
  FetchContent_Declare(${name}
    URL "https://github.com/${repository}/archive/refs/tags/${tag}.tar.gz"
    URL_HASH SHA256=${${name}_hash} SOURCE_SUBDIR headers-only)
  FetchContent_MakeAvailable(${name})
  add_library(${target} INTERFACE IMPORTED)
  target_include_directories(${target} INTERFACE "${${name}_SOURCE_DIR}/include")
endfunction()

function(tenon_fetch_xsimd)
  tenon_fetch_headers(xsimd xtensor-stack/xsimd ${tenon_xsimd_version})
endfunction()

function(tenon_fetch_xtensor)
  if(NOT TARGET xtl)
    tenon_fetch_headers(xtl xtensor-stack/xtl ${tenon_xtl_version})
  endif()
  tenon_fetch_headers(xtensor xtensor-stack/xtensor ${tenon_xtensor_version})
  target_link_libraries(xtensor INTERFACE xtl)
endfunction()

function(tenon_fetch_hana)
  tenon_fetch_headers(BoostHana::BoostHana boostorg/hana boost-${tenon_hana_version})
endfunction()

function(tenon_fetch_json)
  tenon_fetch_headers(nlohmann_json::nlohmann_json nlohmann/json v${tenon_json_version})
endfunction()

function(tenon_fetch_protozero)
  tenon_fetch_headers(protozero::protozero mapbox/protozero v${tenon_protozero_version})
endfunction()

function(tenon_fetch_catch2)
  message(STATUS "Fetching catchorg/Catch2 v${tenon_catch2_version}")
  set(CMAKE_CXX_STANDARD 20) # or it lacks the printers for std::string_view and its like
  FetchContent_Declare(catch2
    URL "https://github.com/catchorg/Catch2/archive/refs/tags/v${tenon_catch2_version}.tar.gz"
    URL_HASH SHA256=${tenon_catch2_hash} SYSTEM)
  FetchContent_MakeAvailable(catch2)
  include("${catch2_SOURCE_DIR}/extras/Catch.cmake")
endfunction()
