# Defines BoostHana::BoostHana. Headers-only packages of Boost ship no CMake files, and CMake has
# dropped FindBoost, so this looks for Boost's own package first and then for the header.

include(FindPackageHandleStandardArgs)

# A Boost that the project builds itself keeps each library's headers apart.
if(TARGET Boost::hana AND NOT TARGET BoostHana::BoostHana)
  add_library(BoostHana::BoostHana INTERFACE IMPORTED)
  target_link_libraries(BoostHana::BoostHana INTERFACE Boost::hana)
  set(BoostHana_FOUND TRUE)
  return()
endif()

find_package(Boost CONFIG QUIET)
set(_hana_hints "")
if(TARGET Boost::headers)
  get_target_property(_hana_hints Boost::headers INTERFACE_INCLUDE_DIRECTORIES)
endif()
if(NOT EXISTS "${BoostHana_INCLUDE_DIR}/boost/hana.hpp")
  unset(BoostHana_INCLUDE_DIR CACHE)
endif()
find_path(BoostHana_INCLUDE_DIR boost/hana.hpp HINTS ${Boost_INCLUDE_DIRS} ${_hana_hints})
mark_as_advanced(BoostHana_INCLUDE_DIR)
unset(_hana_hints)

find_package_handle_standard_args(BoostHana REQUIRED_VARS BoostHana_INCLUDE_DIR)

if(BoostHana_FOUND AND NOT TARGET BoostHana::BoostHana)
  add_library(BoostHana::BoostHana INTERFACE IMPORTED)
  target_include_directories(BoostHana::BoostHana INTERFACE "${BoostHana_INCLUDE_DIR}")
endif()
