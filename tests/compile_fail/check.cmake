# cmake <the definitions of precompile.cmake> -DSOURCE=<file> -P check.cmake
#
# Passes if SOURCE fails to compile, and the compiler's output
#   - has exactly one error, which holds the text of each `// error: <text>` comment in SOURCE,
#   - points at the line marked `// here`,
#   - has fewer than 30 lines, which do not spell out the whole of a deep model. g++ must
#     stay under 15 lines and 4,000 bytes, paths aside, if SOURCE has a comment `// brief`.
cmake_minimum_required(VERSION 3.25)

set(line_limit 30)
set(character_limit 16000)

file(READ "${FLAGS_FILE}" flags)
set(ENV{LC_ALL} C)
execute_process(
  COMMAND "${COMPILER}" -std=c++20 -fsyntax-only ${flags} -include "${HEADER}" "${SOURCE}"
  RESULT_VARIABLE status OUTPUT_VARIABLE output ERROR_VARIABLE output)
message("${output}")
if(status EQUAL 0)
  message(FATAL_ERROR "it compiled")
endif()

function(count_matches result pattern text)
  string(REGEX MATCHALL "${pattern}" matches "${text}")
  list(LENGTH matches count)
  set(${result} ${count} PARENT_SCOPE)
endfunction()

count_matches(errors ": error: " "${output}")
if(NOT errors EQUAL 1)
  message(SEND_ERROR "one mistake gave ${errors} errors")
endif()

file(READ "${SOURCE}" source)
string(REGEX MATCHALL "// error: [^\n;]*" phrases "${source}")
if(NOT phrases)
  message(SEND_ERROR "the source expects no error text")
endif()
string(REGEX MATCH ": error: [^\n]*" first_error "${output}")
# Undo clang's wrapping of a long message into padded strings, and g++'s escaping of quotes.
string(REGEX REPLACE " *\", \"" " " first_error "${first_error}")
string(REPLACE "\\'" "'" first_error "${first_error}")
foreach(phrase IN LISTS phrases)
  string(REPLACE "// error: " "" phrase "${phrase}")
  string(FIND "${first_error}" "${phrase}" at)
  if(at EQUAL -1)
    message(SEND_ERROR "the first error lacks: ${phrase}")
  endif()
endforeach()

string(FIND "${source}" "// here" marker)
if(marker EQUAL -1)
  message(FATAL_ERROR "the source marks no line")
endif()
string(SUBSTRING "${source}" 0 ${marker} before_marker)
count_matches(line "\n" "${before_marker}\n")
cmake_path(GET SOURCE FILENAME file)
string(FIND "${output}" "${file}:${line}:" at)
if(at EQUAL -1)
  message(SEND_ERROR "the output does not point at ${file}:${line}")
endif()

if(source MATCHES "// brief" AND output MATCHES "required from here")
  set(line_limit 15)
  set(character_limit 4000)
  string(REGEX REPLACE "/[^ \n]*/(tenon|compile_fail)/" "" output "${output}")
endif()
count_matches(lines "\n" "${output}")
string(LENGTH "${output}" characters)
if(lines GREATER_EQUAL line_limit OR characters GREATER character_limit)
  message(SEND_ERROR "the output has ${lines} lines and ${characters} characters")
endif()
