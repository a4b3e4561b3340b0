# cmake -DHEADER_ONLY=<program> -DCOMPILED=<program> -DCOMPILER=<c++> -DINCLUDE=<folder>
#       -DFORMAT=<of executables> -P compare_forms.cmake
cmake_minimum_required(VERSION 3.25)

execute_process(COMMAND "${HEADER_ONLY}" OUTPUT_VARIABLE expected COMMAND_ERROR_IS_FATAL ANY)
execute_process(COMMAND "${COMPILED}" OUTPUT_VARIABLE found COMMAND_ERROR_IS_FATAL ANY)
if(expected STREQUAL "" OR NOT found STREQUAL expected)
  message(SEND_ERROR "header-only:\n${expected}\ncompiled:\n${found}")
endif()

if(NOT FORMAT STREQUAL ELF)
  return()
endif()

# Links two units, each of which is of the compiled form or not, and gives the linker's complaint.
function(link result first second)
  file(WRITE first.cpp "${first}\n#include <tenon/core/config.hpp>\nint main() {}\n")
  file(WRITE second.cpp "${second}\n#include <tenon/core/config.hpp>\n")
  execute_process(COMMAND "${COMPILER}" -std=c++20 "-I${INCLUDE}" first.cpp second.cpp -o two_units
    RESULT_VARIABLE status ERROR_VARIABLE errors)
  set(${result} "${status} ${errors}" PARENT_SCOPE)
endfunction()

set(compiled "#define TENON_COMPILED")
link(both "${compiled}" "${compiled}")
link(neither "" "")
link(first "${compiled}" "")
link(second "" "${compiled}")
if(NOT both STREQUAL "0 " OR NOT neither STREQUAL "0 ")
  message(SEND_ERROR "units of one form did not link: ${both} ${neither}")
endif()
foreach(mixed IN ITEMS first second)
  if(NOT ${mixed} MATCHES "^[1-9].*tenon_compiled_mixed_with_header_only")
    message(SEND_ERROR "units of both forms linked, or failed for another reason: ${${mixed}}")
  endif()
endforeach()
