# Defines tenon::compiled: the same headers as tenon::tenon, with the code that is the same for every
# model in a static library, and tenon.hpp precompiled. The library is built in the consumer's
# project, and only if something links it, since its kernels depend on the consumer's flags.

# tenon_add_library(<name> <folder of sources>)
function(tenon_add_library name folder)
  file(GLOB sources "${folder}/*.cpp")
  add_library(${name} STATIC EXCLUDE_FROM_ALL ${sources})
  target_link_libraries(${name} PUBLIC tenon::tenon)
  target_compile_features(${name} PUBLIC cxx_std_20)
  target_compile_definitions(${name} PUBLIC TENON_COMPILED)
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_SCAN_FOR_MODULES OFF)
endfunction()

# The first target that links tenon::compiled itself, in `folder` or below it, or "".
function(tenon_find_first_user result folder)
  get_directory_property(targets DIRECTORY "${folder}" BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    get_target_property(libraries ${target} LINK_LIBRARIES)
    if("tenon::compiled" IN_LIST libraries)
      set(${result} ${target} PARENT_SCOPE)
      return()
    endif()
  endforeach()
  set(found "")
  get_directory_property(folders DIRECTORY "${folder}" SUBDIRECTORIES)
  foreach(inner IN LISTS folders)
    if(NOT found)
      tenon_find_first_user(found "${inner}")
    endif()
  endforeach()
  set(${result} "${found}" PARENT_SCOPE)
endfunction()

# Flags such as -march are often given to one target, and the library must have them too.
function(tenon_adopt_flags)
  tenon_find_first_user(user "${CMAKE_SOURCE_DIR}")
  if(user)
    target_compile_options(tenon_compiled PRIVATE "$<TARGET_PROPERTY:${user},COMPILE_OPTIONS>"
      $<IF:$<CXX_COMPILER_ID:MSVC>,/w,-w>)
    target_compile_definitions(tenon_compiled PRIVATE
      "$<TARGET_PROPERTY:${user},COMPILE_DEFINITIONS>")
    foreach(property IN ITEMS CXX_STANDARD CXX_VISIBILITY_PRESET MSVC_RUNTIME_LIBRARY
        VISIBILITY_INLINES_HIDDEN)
      get_target_property(value ${user} ${property})
      if(value)
        set_target_properties(tenon_compiled PROPERTIES ${property} "${value}")
      endif()
    endforeach()
  endif()
endfunction()

# tenon_define_compiled(<folder of sources>)
function(tenon_define_compiled folder)
  if(TARGET tenon::compiled OR CMAKE_VERSION VERSION_LESS 3.19) # the first with DEFER
    return()
  endif()
  tenon_add_library(tenon_compiled "${folder}")
  add_library(tenon::compiled ALIAS tenon_compiled)
  set_target_properties(tenon_compiled PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  target_precompile_headers(tenon_compiled INTERFACE
    "$<$<COMPILE_LANGUAGE:CXX>:<tenon/tenon.hpp$<ANGLE-R>>")
  cmake_language(DEFER DIRECTORY "${CMAKE_SOURCE_DIR}" CALL tenon_adopt_flags)
endfunction()
