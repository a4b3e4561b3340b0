# Finds what ONNX models need, for the build and the installed package alike.

# protozero installs its headers and no CMake package. Sets `lack` to a line about it, or to "".
function(tenon_find_protozero lack)
  set(${lack} "" PARENT_SCOPE)
  if(TARGET protozero::protozero)
    return()
  endif()
  find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp)
  if(PROTOZERO_INCLUDE_DIR)
    add_library(protozero::protozero INTERFACE IMPORTED)
    target_include_directories(protozero::protozero INTERFACE "${PROTOZERO_INCLUDE_DIR}")
  else()
    set(${lack} "  protozero, for ONNX models, which -DTENON_WITH_ONNX=AUTO leaves out\n" PARENT_SCOPE)
  endif()
endfunction()

# Defines tenon::onnx if protozero is there. The argument GLOBAL shows it to a parent project.
function(tenon_find_onnx)
  tenon_find_protozero(lack)
  if(NOT lack)
    add_library(tenon::onnx INTERFACE IMPORTED ${ARGN})
    target_link_libraries(tenon::onnx INTERFACE tenon::tenon protozero::protozero)
  endif()
endfunction()
