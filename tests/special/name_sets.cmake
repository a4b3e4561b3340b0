# cmake -DCOMPILER=<c++ for x86-64> -DINCLUDE=<folder> -P name_sets.cmake
#
# Units whose kernels differ must not share a namespace, or a linker would give both the kernels of
# one. Few machines could run them all, so this compares the names.
cmake_minimum_required(VERSION 3.25)

file(WRITE name_set.cpp "#include <tenon/core/namespace.hpp>\nTENON_NAMESPACE\n")
set(names "")
foreach(processor IN ITEMS x86-64 nehalem sandybridge haswell skylake-avx512 cascadelake cooperlake)
  execute_process(COMMAND "${COMPILER}" -E -P -march=${processor} "-I${INCLUDE}" name_set.cpp
    OUTPUT_VARIABLE name COMMAND_ERROR_IS_FATAL ANY)
  string(STRIP "${name}" name)
  if(name IN_LIST names)
    message(SEND_ERROR "${processor} shares ${name} with an older processor")
  endif()
  list(APPEND names "${name}")
endforeach()
