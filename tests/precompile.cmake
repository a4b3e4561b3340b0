# What the test programs have in common is compiled once.

set(CMAKE_PCH_PROLOGUE "") # CMake's would silence the warnings from Tenon's headers

# g++ spends a tenth of its time on collecting garbage from heaps smaller than this.
add_compile_options($<$<CXX_COMPILER_ID:GNU>:--param=ggc-min-heapsize=524288>)

function(add_precompiled name header)
  file(CONFIGURE OUTPUT ${name}.cpp CONTENT "")
  add_library(${name} OBJECT EXCLUDE_FROM_ALL "${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp")
  set_target_properties(${name} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  tenon_configure_target(${name})
  target_compile_definitions(${name} PRIVATE TENON_COMPILED)
  target_precompile_headers(${name} PRIVATE ${header})
endfunction()

if(TENON_SANITIZE AND CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  # Instrumenting Tenon's inline functions takes most of a test's time, and clang can keep their
  # code in one object.
  add_precompiled(test_library support/library.hpp)
  tenon_link_devices(test_library)
  target_compile_options(test_library PRIVATE -fpch-instantiate-templates -fpch-codegen
    "SHELL:-Xclang -building-pch-with-obj")
  # Some of libstdc++'s inline functions, which nothing calls, need symbols that it does not export.
  target_link_options(test_library INTERFACE LINKER:--gc-sections)
else()
  add_precompiled(test_headers support/precompiled.hpp)
  add_precompiled(unoptimised_test_headers support/precompiled.hpp)
  target_link_libraries(test_headers PRIVATE Catch2::Catch2)
  target_link_libraries(unoptimised_test_headers PRIVATE Catch2::Catch2)
  target_compile_options(unoptimised_test_headers PRIVATE ${unoptimised})
endif()

# tenon_use_precompiled(<target> [UNOPTIMISED])
function(tenon_use_precompiled target)
  get_directory_property(definitions DIRECTORY "${PROJECT_SOURCE_DIR}/tests" COMPILE_DEFINITIONS)
  target_compile_definitions(${target} PRIVATE ${definitions}) # or g++ would refuse the header
  target_link_libraries(${target} PRIVATE Catch2::Catch2)
  if(TARGET test_library)
    target_precompile_headers(${target} REUSE_FROM test_library)
    tenon_link_devices(${target})
    target_link_libraries(${target} PRIVATE test_library)
    return()
  endif()
  # g++ forgets the pragmas of a precompiled header, by which Tenon silences false warnings. The
  # library and the header-only tests keep these warnings, and so does clang.
  target_compile_options(${target} PRIVATE
    "$<$<CXX_COMPILER_ID:GNU>:-Wno-shadow;-Wno-uninitialized;-Wno-maybe-uninitialized>")
  if(ARGN STREQUAL UNOPTIMISED)
    target_precompile_headers(${target} REUSE_FROM unoptimised_test_headers)
    target_compile_options(${target} PRIVATE $<$<NOT:$<CXX_COMPILER_ID:MSVC>>:-O0>)
  else()
    target_precompile_headers(${target} REUSE_FROM test_headers)
  endif()
endfunction()
