# cmake -DCOMPILER=<path> -DFLAGS_FILE=<file holding a list> -DHEADER=<file> -P precompile.cmake
#
# Writes HEADER, which includes Tenon, and compiles it for all the cases to start from.
cmake_minimum_required(VERSION 3.25)

file(READ "${FLAGS_FILE}" flags)
file(WRITE "${HEADER}" "#include <tenon/tenon.hpp>\n")
execute_process(COMMAND "${COMPILER}" -std=c++20 ${flags} "${HEADER}" -o "${HEADER}.gch"
  COMMAND_ERROR_IS_FATAL ANY)
