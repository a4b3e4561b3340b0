# Tests that need compiler flags of their own.

if(NOT CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang")
  return()
endif()

tenon_add_test(fast_math_tests SOURCES fast_math_test.cpp ../cpu/math_test.cpp OPTIONS -ffast-math)
tenon_add_test(baseline_math_tests PORTABLE SOURCES ../cpu/math_test.cpp)

tenon_add_test(stack_tests SOURCES stack_test.cpp macros_test.cpp)
set_source_files_properties(macros_test.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
if(NOT TENON_SANITIZE) # which optimises nothing
  tenon_add_test(unoptimised_stack_tests SOURCES stack_test.cpp)
endif()

# The baseline unit is linked first, so the inline functions that both units have are its own.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  tenon_add_test(instruction_set_tests PORTABLE SOURCES instruction_set_test.cpp avx2_unit.cpp
    OPTIONS -O0)
  set_source_files_properties(avx2_unit.cpp PROPERTIES COMPILE_OPTIONS "-mavx2;-mfma")
else()
  add_test(NAME "instruction_set: needs x86-64" COMMAND "${CMAKE_COMMAND}" -E echo skipped)
  set_tests_properties("instruction_set: needs x86-64" PROPERTIES SKIP_REGULAR_EXPRESSION skipped)
endif()

tenon_add_threads_test(threads_tests SOURCES threads_test.cpp)
