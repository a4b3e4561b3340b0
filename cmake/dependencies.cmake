# Defines the targets of every dependency. Each is the first of: the parent project's, an installed
# package, and, only if TENON_PROVIDE_DEPENDENCIES is on, a download.

include("${CMAKE_CURRENT_LIST_DIR}/find.cmake")

function(tenon_find_catch2 lack)
  tenon_look_for(Catch2::Catch2WithMain
    "Catch2 3.3 or later, for the tests, which -DBUILD_TESTING=OFF leaves out"
    Catch2 3.3 CONFIG) # the first with SKIP
  if(Catch2_FOUND)
    include(Catch)
  endif()
endfunction()

# protozero installs its headers and no CMake package.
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

block()
  set(arguments "")
  if(PROJECT_IS_TOP_LEVEL AND BUILD_TESTING)
    list(APPEND arguments catch2)
  endif()
  if(TENON_WITH_ONNX STREQUAL AUTO)
    tenon_find_protozero(unneeded)
  elseif(TENON_WITH_ONNX)
    list(APPEND arguments protozero)
  endif()
  if(TENON_PROVIDE_DEPENDENCIES)
    include("${CMAKE_CURRENT_LIST_DIR}/provide.cmake")
    list(APPEND arguments PROVIDER tenon_provide)
  endif()

  tenon_find_dependencies(lacks ${arguments})
  if(lacks)
    message(FATAL_ERROR "Tenon did not find:\n${lacks}"
      "Configure with -DTENON_PROVIDE_DEPENDENCIES=ON to download what is missing, or install it "
      "and add its prefix to CMAKE_PREFIX_PATH. See ${PROJECT_SOURCE_DIR}/docs/installing.md")
  endif()
endblock()
