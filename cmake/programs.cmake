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
