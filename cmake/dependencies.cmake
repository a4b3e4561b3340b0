# Defines the targets of every dependency. Nothing is downloaded unless TENON_PROVIDE_DEPENDENCIES
# is on, as it is in the presets.

include("${CMAKE_CURRENT_LIST_DIR}/find.cmake")
if(TENON_PROVIDE_DEPENDENCIES)
  include("${CMAKE_CURRENT_LIST_DIR}/provide.cmake")
endif()

function(tenon_find_catch2)
  find_package(Catch2 3.3 CONFIG ${ARGN}) # the first with SKIP
  if(Catch2_FOUND)
    include(Catch)
  endif()
endfunction()

# Takes the first that defines `target`: the parent project, an installed package, conda-forge,
# the sources.
function(tenon_require name target)
  if(NOT TARGET ${target} AND TENON_PROVIDE_DEPENDENCIES)
    cmake_language(CALL tenon_find_${name} QUIET)
    if(NOT TARGET ${target})
      tenon_install_with_conda(${name} prefix)
      if(prefix)
        list(PREPEND CMAKE_PREFIX_PATH "${prefix}" "${prefix}/Library")
      else()
        cmake_language(CALL tenon_fetch_${name})
      endif()
    endif()
  endif()
  if(NOT TARGET ${target})
    cmake_language(CALL tenon_find_${name} REQUIRED)
  endif()
endfunction()

tenon_require(xsimd xsimd)
tenon_require(xtensor xtensor)
tenon_require(hana BoostHana::BoostHana)
tenon_require(json nlohmann_json::nlohmann_json)
if(BUILD_TESTING)
  tenon_require(catch2 Catch2::Catch2WithMain)
endif()
find_package(ZLIB)
if(TENON_WITH_OPENMP)
  find_package(OpenMP COMPONENTS CXX)
endif()
