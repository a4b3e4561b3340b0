# Each .cpp here must fail to compile, readably. check.cmake says what that means.

if(NOT CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang")
  return()
endif()

# Never built. It gathers the flags that any consumer of Tenon gets.
add_library(compile_fail_flags OBJECT EXCLUDE_FROM_ALL mismatched_shapes.cpp)
target_link_libraries(compile_fail_flags PRIVATE tenon::tenon)
set_target_properties(compile_fail_flags PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

set(includes "$<TARGET_PROPERTY:INCLUDE_DIRECTORIES>")
set(options "$<TARGET_PROPERTY:COMPILE_OPTIONS>")
set(flags_file "${CMAKE_CURRENT_BINARY_DIR}/flags.txt")
file(GENERATE OUTPUT "${flags_file}" CONTENT "-I$<JOIN:${includes},;-I>;${options}"
  CONDITION "$<COMPILE_LANGUAGE:CXX>" TARGET compile_fail_flags)

set(common "${CMAKE_COMMAND}" "-DCOMPILER=${CMAKE_CXX_COMPILER}" "-DFLAGS_FILE=${flags_file}"
  "-DHEADER=${CMAKE_CURRENT_BINARY_DIR}/precompiled.hpp")
add_test(NAME "compile_fail: the header alone compiles"
  COMMAND ${common} -P "${CMAKE_CURRENT_SOURCE_DIR}/precompile.cmake")
set_tests_properties("compile_fail: the header alone compiles" PROPERTIES FIXTURES_SETUP header)

file(GLOB cases CONFIGURE_DEPENDS *.cpp)
foreach(source IN LISTS cases)
  cmake_path(GET source STEM name)
  string(REPLACE "_" " " name ${name})
  add_test(NAME "compile_fail: ${name}"
    COMMAND ${common} "-DSOURCE=${source}" -P "${CMAKE_CURRENT_SOURCE_DIR}/check.cmake")
  set_tests_properties("compile_fail: ${name}" PROPERTIES FIXTURES_REQUIRED header)
endforeach()
