# Tests that need compiler flags of their own.

if(NOT CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang")
  return()
endif()

include(CheckCXXSourceRuns)
find_package(Threads REQUIRED)

tenon_add_test(fast_math_tests SOURCES fast_math_test.cpp ../cpu/math_test.cpp OPTIONS -ffast-math)
tenon_add_test(baseline_math_tests PORTABLE SOURCES ../cpu/math_test.cpp)

tenon_add_test(stack_tests SOURCES stack_test.cpp macros_test.cpp LIBRARIES Threads::Threads)
tenon_add_test(unoptimised_stack_tests SOURCES stack_test.cpp OPTIONS -O0
  LIBRARIES Threads::Threads)

# The baseline unit is linked first, so the inline functions that both units have are its own.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  tenon_add_test(instruction_set_tests PORTABLE SOURCES instruction_set_test.cpp avx2_unit.cpp
    OPTIONS -O0)
  set_source_files_properties(avx2_unit.cpp PROPERTIES COMPILE_OPTIONS "-mavx2;-mfma")
else()
  add_test(NAME "instruction_set: needs x86-64" COMMAND "${CMAKE_COMMAND}" -E echo skipped)
  set_tests_properties("instruction_set: needs x86-64" PROPERTIES SKIP_REGULAR_EXPRESSION skipped)
endif()

# TSan cannot be combined with ASan, and some kernels' address layouts stop it from starting.
if(NOT TENON_SANITIZE)
  set(CMAKE_REQUIRED_FLAGS -fsanitize=thread)
  check_cxx_source_runs("int main() {}" TENON_CAN_RUN_TSAN)
endif()
tenon_add_test(threads_tests SOURCES threads_test.cpp LIBRARIES Threads::Threads)
if(TENON_CAN_RUN_TSAN AND NOT TENON_SANITIZE)
  target_compile_options(threads_tests PRIVATE -fsanitize=thread)
  target_link_options(threads_tests PRIVATE -fsanitize=thread)
else()
  add_test(NAME "threads: under TSan" COMMAND "${CMAKE_COMMAND}" -E echo skipped)
  set_tests_properties("threads: under TSan" PROPERTIES SKIP_REGULAR_EXPRESSION skipped)
endif()
