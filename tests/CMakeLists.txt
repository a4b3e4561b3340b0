# tests/ mirrors include/tenon/. The *_test.cpp files of a folder make one executable,
# <folder>_tests, unless the folder has a CMakeLists.txt to say otherwise.

set(TENON_SHARED_DATA_DIR "${PROJECT_SOURCE_DIR}/../shared/data"
  CACHE PATH "Files from other projects, for the tests that load them")

include_directories("${CMAKE_CURRENT_SOURCE_DIR}")
add_compile_definitions("TENON_SOURCE_DIR=\"${PROJECT_SOURCE_DIR}\""
  "TENON_SHARED_DATA_DIR=\"${TENON_SHARED_DATA_DIR}\"")

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
list(FILTER support_sources EXCLUDE REGEX "_test\\.cpp$")
if(support_sources)
  add_library(test_support STATIC ${support_sources})
  tenon_configure_target(test_support)
  target_link_libraries(test_support PRIVATE Catch2::Catch2)
  tenon_link_devices(test_support)
endif()

# tenon_add_test(<name> [PORTABLE] SOURCES <file>... [OPTIONS <flag>...] [LIBRARIES <target>...])
#
# Adds a Catch2 executable and registers its cases as "<name without _tests>: <case>". OPTIONS come
# last on the compiler's command line, so they win. PORTABLE leaves out -march=native, and with it
# the support library, which is built with that flag.
function(tenon_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg PORTABLE "" "SOURCES;OPTIONS;LIBRARIES")
  add_executable(${name} ${arg_SOURCES})
  if(arg_PORTABLE)
    tenon_configure_target(${name} PORTABLE)
  else()
    tenon_configure_target(${name})
    target_link_libraries(${name} PRIVATE $<TARGET_NAME_IF_EXISTS:test_support>)
  endif()
  target_compile_options(${name} PRIVATE ${arg_OPTIONS})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} Catch2::Catch2WithMain)

  # Skips are told by Catch2's summary. Its exit code for them, 4, can also mean four failures.
  string(REGEX REPLACE "_tests?$" "" subject ${name})
  catch_discover_tests(${name} TEST_PREFIX "${subject}: "
    PROPERTIES SKIP_REGULAR_EXPRESSION "test cases: +1 . 1 skipped")
endfunction()

file(GLOB own_lists CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" */CMakeLists.txt)
file(GLOB sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" */*_test.cpp)

set(folders ${sources} ${own_lists})
list(TRANSFORM folders REPLACE "/.*" "")
list(REMOVE_DUPLICATES folders)
foreach(folder IN LISTS folders)
  if("${folder}/CMakeLists.txt" IN_LIST own_lists)
    add_subdirectory(${folder})
  else()
    set(folder_sources ${sources})
    list(FILTER folder_sources INCLUDE REGEX "^${folder}/")
    tenon_add_test(${folder}_tests SOURCES ${folder_sources})
  endif()
endforeach()
