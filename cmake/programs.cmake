# Settings for Tenon's own tests, examples and benchmarks. None of them reaches a consumer.

set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

if(NOT DEFINED CMAKE_CXX_COMPILER_LAUNCHER)
  find_program(TENON_CCACHE ccache)
  if(TENON_CCACHE)
    set(CMAKE_CXX_COMPILER_LAUNCHER "${TENON_CCACHE}")
  endif()
endif()

if(TENON_NATIVE)
  include(CheckCXXCompilerFlag)
  check_cxx_compiler_flag(-march=native TENON_HAS_MARCH_NATIVE)
endif()

# tenon_configure_target(<target> [PORTABLE])
#
# Links Tenon, and applies the warnings and the TENON_* options. PORTABLE leaves out -march=native.
function(tenon_configure_target target)
  cmake_parse_arguments(PARSE_ARGV 1 arg PORTABLE "" "")
  target_link_libraries(${target} PRIVATE tenon::tenon)
  set_target_properties(${target} PROPERTIES COMPILE_WARNING_AS_ERROR ${TENON_WERROR})
  if(NOT MSVC)
    target_compile_options(${target} PRIVATE -Wall -Wextra -Wpedantic -Wconversion -Wshadow)
  endif()
  if(TENON_NATIVE AND TENON_HAS_MARCH_NATIVE AND NOT arg_PORTABLE)
    target_compile_options(${target} PRIVATE -march=native)
  endif()
  if(TENON_SANITIZE)
    set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
    target_compile_options(${target} PRIVATE ${sanitizers})
    target_link_options(${target} PRIVATE ${sanitizers})
  endif()
endfunction()

# Links the devices that were found.
function(tenon_link_devices target)
  target_link_libraries(${target} PRIVATE
    $<TARGET_NAME_IF_EXISTS:tenon::cuda> $<TARGET_NAME_IF_EXISTS:tenon::opencl>)
endfunction()

# Adds a test that only reports a skip.
function(tenon_skip_test name reason)
  add_test(NAME "${name}" COMMAND "${CMAKE_COMMAND}" -E echo "Skipped: ${reason}")
  set_tests_properties("${name}" PROPERTIES SKIP_REGULAR_EXPRESSION Skipped)
endfunction()

# tenon_add_mpi_test(<name> <ranks> <command>...)
#
# In the command, @MPIRUN@ stands for the words that start a program on that many ranks. Without MPI
# the test reports a skip.
function(tenon_add_mpi_test name ranks)
  if(NOT TARGET tenon::mpi)
    tenon_skip_test("${name}" "MPI was not found")
    return()
  endif()
  set(mpirun "${MPIEXEC_EXECUTABLE}" ${MPIEXEC_NUMPROC_FLAG} ${ranks})
  list(JOIN mpirun "$<SEMICOLON>" one_word)
  list(TRANSFORM ARGN REPLACE "^@MPIRUN@$" "${mpirun}")
  list(TRANSFORM ARGN REPLACE "@MPIRUN@" "${one_word}")
  add_test(NAME "${name}" COMMAND ${ARGN})
  # Open MPI must be told that it may run as root, and on fewer cores than ranks. It also leaks.
  set(environment OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
    OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
    OMPI_MCA_mpi_yield_when_idle=1 ASAN_OPTIONS=detect_leaks=0)
  set_tests_properties("${name}" PROPERTIES ENVIRONMENT "${environment}"
    SKIP_REGULAR_EXPRESSION "Skipped:")
endfunction()

# Marks the tests of this directory as long ones, and leaves it if those are not wanted.
macro(tenon_long_tests_follow)
  if(NOT TENON_LONG_TESTS)
    return()
  endif()
  set_directory_properties(PROPERTIES LABELS long)
endmacro()
