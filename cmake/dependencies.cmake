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

include("${CMAKE_CURRENT_LIST_DIR}/onnx.cmake")

block()
  set(arguments "")
  if(PROJECT_IS_TOP_LEVEL AND BUILD_TESTING)
    list(APPEND arguments catch2)
  endif()
  if(TENON_WITH_ONNX AND NOT TENON_WITH_ONNX STREQUAL AUTO)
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
