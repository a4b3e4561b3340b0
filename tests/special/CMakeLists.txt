# Tests that need compiler flags of their own.

tenon_long_tests_follow()

if(NOT CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang")
  return()
endif()

tenon_add_threads_test(threads_tests SOURCES threads_test.cpp)
tenon_add_threads_test(bulk_threads_tests SOURCES ../bulk/threads_test.cpp OPTIONS ${unoptimised})

# The rest try other flags on code that the sanitizers see in the other tests.
if(TENON_SANITIZE)
  return()
endif()

tenon_add_test(fast_math_tests HEADER_ONLY SOURCES fast_math_test.cpp ../cpu/math_test.cpp
  OPTIONS -ffast-math)
tenon_add_test(baseline_math_tests PORTABLE SOURCES ../cpu/math_test.cpp)

tenon_add_test(stack_tests SOURCES stack_test.cpp macros_test.cpp)
set_source_files_properties(macros_test.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
tenon_add_test(unoptimised_stack_tests HEADER_ONLY SOURCES stack_test.cpp OPTIONS -O0)

# The baseline unit is linked first, so the inline functions that both units have are its own.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  tenon_add_test(instruction_set_tests PORTABLE SOURCES instruction_set_test.cpp avx2_unit.cpp
    OPTIONS -O0)
  set_source_files_properties(avx2_unit.cpp PROPERTIES COMPILE_OPTIONS "-mavx2;-mfma")
  add_test(NAME "instruction_set: each has a namespace of its own"
    COMMAND "${CMAKE_COMMAND}" "-DCOMPILER=${CMAKE_CXX_COMPILER}"
      "-DINCLUDE=${PROJECT_SOURCE_DIR}/include" -P "${CMAKE_CURRENT_SOURCE_DIR}/name_sets.cmake")
else()
  tenon_skip_test(instruction_set "it needs x86-64")
endif()

# The compiled form of Tenon against the header-only one.
foreach(form IN ITEMS header_only compiled)
  add_executable(bits_${form} print_bits.cpp)
  tenon_configure_target(bits_${form})
endforeach()
target_link_libraries(bits_compiled PRIVATE test_tenon)
add_test(NAME "compiled: it gives the same bits as the headers alone, and does not link with them"
  COMMAND "${CMAKE_COMMAND}" -DHEADER_ONLY=$<TARGET_FILE:bits_header_only>
    -DCOMPILED=$<TARGET_FILE:bits_compiled> "-DCOMPILER=${CMAKE_CXX_COMPILER}"
    "-DINCLUDE=${PROJECT_SOURCE_DIR}/include" -DFORMAT=${CMAKE_EXECUTABLE_FORMAT}
    -P "${CMAKE_CURRENT_SOURCE_DIR}/compare_forms.cmake")
