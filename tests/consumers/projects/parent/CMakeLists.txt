# Takes Tenon as a subproject, from the folder TENON_SOURCE or the repository TENON_URL, and checks
# that it brings the library and nothing else.

cmake_minimum_required(VERSION 3.25)
project(parent LANGUAGES CXX)

include(CTest) # turns BUILD_TESTING on, for the parent's tests alone
include(FetchContent)

if(OWN_DEPENDENCIES) # as a project has that builds them itself
  add_library(hana INTERFACE)
  add_library(Boost::hana ALIAS hana)
  add_library(json INTERFACE)
  add_library(nlohmann_json::nlohmann_json ALIAS json)
  add_library(xsimd INTERFACE)
  add_library(xtensor INTERFACE)
endif()

get_cmake_property(cache_before CACHE_VARIABLES)
set(settings_before "${CMAKE_CXX_FLAGS}|${CMAKE_BUILD_TYPE}|${CMAKE_PREFIX_PATH}|${BUILD_TESTING}")

if(TENON_URL)
  FetchContent_Declare(tenon GIT_REPOSITORY "${TENON_URL}" GIT_TAG "${TENON_TAG}")
  FetchContent_MakeAvailable(tenon)
  set(TENON_SOURCE "${tenon_SOURCE_DIR}")
else()
  add_subdirectory("${TENON_SOURCE}" tenon)
endif()

add_executable(consumer "${TENON_SOURCE}/conan/test_package/consumer.cpp")
target_link_libraries(consumer PRIVATE tenon::tenon)
foreach(device IN LISTS DEVICES)
  target_link_libraries(consumer PRIVATE tenon::${device})
endforeach()

if(COMPILED) # with an instruction set that the library can learn only from this target
  add_executable(consumer_compiled "${TENON_SOURCE}/conan/test_package/consumer.cpp")
  target_compile_options(consumer_compiled PRIVATE -march=native)
  target_link_libraries(consumer_compiled PRIVATE tenon::compiled)
  foreach(device IN LISTS DEVICES)
    target_link_libraries(consumer_compiled PRIVATE tenon::${device})
  endforeach()
endif()

function(expect what found expected)
  if(NOT found STREQUAL expected)
    message(SEND_ERROR "${what}: expected \"${expected}\" and found \"${found}\"")
  endif()
endfunction()

get_directory_property(targets DIRECTORY "${TENON_SOURCE}" BUILDSYSTEM_TARGETS)
get_directory_property(tests DIRECTORY "${TENON_SOURCE}" TESTS)
get_directory_property(folders DIRECTORY "${TENON_SOURCE}" SUBDIRECTORIES)
expect("Tenon's targets" "${targets}" "tenon;tenon_compiled")
expect("Tenon's tests and subfolders" "${tests}${folders}" "")
expect("The parent's settings"
  "${CMAKE_CXX_FLAGS}|${CMAKE_BUILD_TYPE}|${CMAKE_PREFIX_PATH}|${BUILD_TESTING}"
  "${settings_before}")

get_cmake_property(options CACHE_VARIABLES)
list(REMOVE_ITEM options ${cache_before})
list(FILTER options INCLUDE REGEX "^(TENON|BUILD|CPACK)_")
list(FILTER options EXCLUDE REGEX
  "^TENON_(WITH_.*|INSTALL|PROVIDE_DEPENDENCIES|CONDA|DEPENDENCY_DIR|CUDNN_INCLUDE_DIR|MAKE_HEADER)$")
expect("Options that are not for consumers" "${options}" "")

FetchContent_GetProperties(json POPULATED has_json)
if(has_json)
  message(SEND_ERROR "Tenon took the name that a parent would give to FetchContent's nlohmann_json")
endif()
