# Defines tenon::compiled and answers the COMPONENTS of find_package(tenon), for the installed
# package and for Conan's.

include("${CMAKE_CURRENT_LIST_DIR}/compiled.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/devices.cmake")

function(tenon_find_components)
  set(cuda_needs "the CUDA toolkit 12 or later. Set CUDAToolkit_ROOT if it is installed")
  set(opencl_needs "the OpenCL headers and loader. Set OpenCL_ROOT if they are installed")
  set(faults "")
  foreach(component IN LISTS tenon_FIND_COMPONENTS)
    if(NOT DEFINED ${component}_needs)
      set(fault "Tenon has no component \"${component}\". There are two: cuda and opencl.\n")
    else()
      if(NOT TARGET tenon::${component})
        cmake_language(CALL tenon_find_${component})
      endif()
      set(fault "Tenon's component ${component} needs ${${component}_needs}.\n")
    endif()

    if(DEFINED ${component}_needs AND TARGET tenon::${component})
      set(tenon_${component}_FOUND TRUE PARENT_SCOPE)
    else()
      set(tenon_${component}_FOUND FALSE PARENT_SCOPE)
      if(tenon_FIND_REQUIRED_${component})
        string(APPEND faults "${fault}")
      endif()
    endif()
  endforeach()

  if(faults)
    set(tenon_FOUND FALSE PARENT_SCOPE)
    set(tenon_NOT_FOUND_MESSAGE "${faults}" PARENT_SCOPE)
  endif()
endfunction()

tenon_define_compiled("${CMAKE_CURRENT_LIST_DIR}/src")
tenon_find_components()
