# What the test programs have in common is compiled once.

set(CMAKE_PCH_PROLOGUE "") # CMake's would silence the warnings from Tenon's headers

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
  # With g++, each unit would instantiate all that a precompiled Tenon mentions, and gain nothing.
  add_precompiled(test_headers support/dependencies.hpp)
  add_precompiled(unoptimised_test_headers support/dependencies.hpp)
  target_link_libraries(test_headers PRIVATE Catch2::Catch2)
  target_link_libraries(unoptimised_test_headers PRIVATE Catch2::Catch2)
  target_compile_options(unoptimised_test_headers PRIVATE ${unoptimised})
endif()

# tenon_use_precompiled(<target> [UNOPTIMISED])
function(tenon_use_precompiled target)
  if(TARGET test_library)
    target_precompile_headers(${target} REUSE_FROM test_library)
    tenon_link_devices(${target})
    target_link_libraries(${target} PRIVATE test_library)
  elseif(ARGN STREQUAL UNOPTIMISED)
    target_precompile_headers(${target} REUSE_FROM unoptimised_test_headers)
    target_compile_options(${target} PRIVATE ${unoptimised})
  else()
    target_precompile_headers(${target} REUSE_FROM test_headers)
  endif()
endfunction()
