# Gives an object that was built for a wide instruction set its own copies of all inline code. The
# object is ELF, or is made by MinGW's g++.
#
#   cmake -DOBJECT=<in.o> -DOUTPUT=<out.o> -DSUFFIX=<word> -P isolate.cmake
#
# NM, OBJDUMP and OBJCOPY may name the tools of a cross compiler.
#
# Of the inline functions that several objects have, a linker keeps the first. If that is the wide
# one, an older processor meets an illegal instruction. Under other names they are never merged.
# Unlike core/namespace.hpp, this reaches the code of other libraries and of the user.
#
# Tables that may point at such code are renamed with it. Variables and type_info stay shared, and
# so do the templates of an InstructionSet, through which the program calls the object.

cmake_minimum_required(VERSION 3.18)

if(NOT OBJECT OR NOT OUTPUT OR NOT SUFFIX)
  message(FATAL_ERROR "isolate.cmake needs -DOBJECT=<in.o> -DOUTPUT=<out.o> -DSUFFIX=<word>")
endif()
foreach(tool IN ITEMS NM OBJDUMP OBJCOPY)
  if(NOT ${tool})
    string(TOLOWER ${tool} ${tool})
  endif()
endforeach()

function(run)
  execute_process(COMMAND ${ARGN} RESULT_VARIABLE status)
  if(NOT status EQUAL 0)
    message(FATAL_ERROR "${ARGV0} failed on ${OBJECT}: ${status}")
  endif()
endfunction()

set(listing "${OUTPUT}.listing")
set(shared "(^|\\$)_ZT[IS]|5tenon14InstructionSet")
file(READ "${OBJECT}" magic LIMIT 4 HEX)
if(magic STREQUAL 7f454c46)
  # Each line is name|value|class|type|size|line|section. The classes of what a linker merges are W,
  # V and u, and n is that of the name under which it merges the variants of a constructor.
  run("${NM}" --format=sysv --defined-only "${OBJECT}" OUTPUT_FILE "${listing}")
  file(STRINGS "${listing}" symbols
    REGEX "\\| +[WVu] +\\|.*\\|\\.(text|rodata|data\\.rel\\.ro)|^_Z[^|]*\\|[^|]*\\| +n +\\|")
  list(TRANSFORM symbols REPLACE "[ |].*" "")
  list(FILTER symbols EXCLUDE REGEX "${shared}")
else()
  # Each section that a linker merges is named <kind>$<symbol>, and it goes by both names.
  run("${OBJDUMP}" --section-headers --wide "${OBJECT}" OUTPUT_FILE "${listing}")
  file(STRINGS "${listing}" sections REGEX "^ *[0-9]+ \\.(text|[prx]data)[^ ]*\\$.*LINK_ONCE")
  list(TRANSFORM sections REPLACE "^ *[0-9]+ ([^ ]+).*" "\\1")
  list(FILTER sections EXCLUDE REGEX "${shared}")
  list(TRANSFORM sections REPLACE ".*\\$" "" OUTPUT_VARIABLE symbols)
  list(REMOVE_DUPLICATES symbols)
  list(APPEND symbols ${sections}) # each has a symbol of its own name too
endif()

list(TRANSFORM symbols REPLACE ".+" "--redefine-sym=\\0=\\0.${SUFFIX}\n")
list(TRANSFORM sections REPLACE ".+" "--rename-section=\\0=\\0.${SUFFIX}\n")
file(WRITE "${OUTPUT}.renames" ${symbols} ${sections} "\n")
run("${OBJCOPY}" "@${OUTPUT}.renames" "${OBJECT}" "${OUTPUT}")
