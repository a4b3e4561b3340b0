# tenon_add_dispatch(<target> SOURCES <file>... [INSTRUCTION_SETS avx2 avx512])
#
# Builds the sources into <target> with its own flags, and on x86-64 again for each instruction set.
# tenon::dispatch, of <tenon/dispatch.hpp>, picks among them. Call it after any tenon_add_model.
function(tenon_add_dispatch target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;INSTRUCTION_SETS")
  set(all_sets avx2 avx512) # from the narrowest, which is the order that other linkers need
  if(NOT DEFINED arg_INSTRUCTION_SETS)
    set(arg_INSTRUCTION_SETS ${all_sets})
  endif()
  set(unknown ${arg_UNPARSED_ARGUMENTS} ${arg_INSTRUCTION_SETS})
  list(REMOVE_ITEM unknown ${all_sets})
  if(unknown OR NOT arg_SOURCES)
    message(FATAL_ERROR "tenon_add_dispatch takes a target, SOURCES, and INSTRUCTION_SETS among "
      "avx2 and avx512; got: ${ARGV}")
  endif()

  target_sources(${target} PRIVATE ${arg_SOURCES})
  set_property(TARGET ${target} APPEND PROPERTY LINK_LIBRARIES tenon::tenon)
  if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" OR CMAKE_OSX_ARCHITECTURES MATCHES arm64)
    return()
  endif()

  target_compile_definitions(${target} PRIVATE TENON_SHARE_TYPES) # the copies are kept apart below
  get_target_property(model_headers ${target} SOURCES)
  list(FILTER model_headers INCLUDE REGEX "/${target}_models/")
  add_custom_target(${target}_model_headers DEPENDS ${model_headers})
  foreach(set IN LISTS all_sets)
    if(set IN_LIST arg_INSTRUCTION_SETS)
      string(TOUPPER ${set} macro)
      target_compile_definitions(${target} PRIVATE TENON_DISPATCH_${macro})
      foreach(source IN LISTS arg_SOURCES)
        tenon_add_wide_copy(${target} "${source}" ${set})
      endforeach()
    endif()
  endforeach()
endfunction()

function(tenon_add_wide_copy target source set)
  if(MSVC)
    set(avx2_flags /arch:AVX2)
    set(avx512_flags /arch:AVX512)
  else()
    set(avx2_flags -mavx2 -mfma -mf16c -fno-lto)
    set(avx512_flags ${avx2_flags} -mavx512f -mavx512cd -mavx512dq -mavx512bw -mavx512vl)
  endif()

  string(MD5 digest "${source}")
  string(SUBSTRING ${digest} 0 8 digest)
  set(copy ${target}_${set}_${digest})
  add_library(${copy} OBJECT EXCLUDE_FROM_ALL "${source}")
  add_dependencies(${copy} ${target}_model_headers)
  foreach(property IN ITEMS INCLUDE_DIRECTORIES COMPILE_DEFINITIONS COMPILE_OPTIONS COMPILE_FEATURES)
    set_property(TARGET ${copy} PROPERTY ${property} "$<TARGET_PROPERTY:${target},${property}>")
  endforeach()
  foreach(property IN ITEMS CXX_STANDARD CXX_VISIBILITY_PRESET MSVC_RUNTIME_LIBRARY)
    get_target_property(value ${target} ${property})
    if(value)
      set_property(TARGET ${copy} PROPERTY ${property} "${value}")
    endif()
  endforeach()
  set_target_properties(${copy} PROPERTIES POSITION_INDEPENDENT_CODE ON
    INTERPROCEDURAL_OPTIMIZATION OFF EXPORT_COMPILE_COMMANDS OFF CXX_SCAN_FOR_MODULES OFF)
  target_link_libraries(${copy} PRIVATE tenon::tenon)
  target_compile_options(${copy} PRIVATE ${${set}_flags})
  target_compile_definitions(${copy} PRIVATE TENON_INSTRUCTION_SET=${set})

  set(object "$<TARGET_OBJECTS:${copy}>")
  if(CMAKE_EXECUTABLE_FORMAT STREQUAL ELF OR (MINGW AND CMAKE_CXX_COMPILER_ID STREQUAL GNU))
    set(isolated "${CMAKE_CURRENT_BINARY_DIR}/${copy}.o")
    add_custom_command(OUTPUT "${isolated}"
      COMMAND "${CMAKE_COMMAND}" "-DOBJECT=${object}" "-DOUTPUT=${isolated}" -DSUFFIX=${set}
        "-DNM=${CMAKE_NM}" "-DOBJDUMP=${CMAKE_OBJDUMP}" "-DOBJCOPY=${CMAKE_OBJCOPY}"
        -P "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/isolate.cmake"
      DEPENDS ${copy} "${object}" VERBATIM)
    set(object "${isolated}")
  endif()
  target_sources(${target} PRIVATE "${object}")
endfunction()
