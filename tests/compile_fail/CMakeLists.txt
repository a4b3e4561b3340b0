# Each .cpp here must fail to compile, readably. check.cmake says what that means.

if(NOT CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang")
  return()
endif()

set(includes "$<TARGET_PROPERTY:tenon,INTERFACE_INCLUDE_DIRECTORIES>")
set(flags_file "${CMAKE_CURRENT_BINARY_DIR}/flags.txt")
file(GENERATE OUTPUT "${flags_file}" CONDITION "$<COMPILE_LANGUAGE:CXX>" TARGET tenon CONTENT
  "-I${PROJECT_SOURCE_DIR}/include;-isystem;$<JOIN:$<FILTER:${includes},EXCLUDE,^${PROJECT_SOURCE_DIR}/include$>,;-isystem;>;$<TARGET_PROPERTY:tenon,INTERFACE_COMPILE_OPTIONS>")

file(GLOB cases CONFIGURE_DEPENDS *.cpp)
foreach(source IN LISTS cases)
  cmake_path(GET source STEM name)
  string(REPLACE "_" " " name ${name})
  add_test(NAME "compile_fail: ${name}" COMMAND "${CMAKE_COMMAND}"
    "-DCOMPILER=${CMAKE_CXX_COMPILER}" "-DFLAGS_FILE=${flags_file}" "-DSOURCE=${source}"
    -P "${CMAKE_CURRENT_SOURCE_DIR}/check.cmake")
endforeach()
