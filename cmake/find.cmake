# How each dependency is found, for the build and for the installed package alike.
#
# tenon_find_<name>(<lack>) defines the dependency's target, unless the project already has it. It
# sets <lack> to nothing if it succeeds, and otherwise to a line for an error message.

# The body of such a function. The last arguments go to find_package.
macro(tenon_look_for target wanted package)
  if(NOT TARGET ${target})
    find_package(${package} ${ARGN} QUIET)
  endif()
  if(TARGET ${target})
    set(${lack} "" PARENT_SCOPE)
  elseif(${package}_CONSIDERED_VERSIONS)
    list(REMOVE_DUPLICATES ${package}_CONSIDERED_VERSIONS)
    list(JOIN ${package}_CONSIDERED_VERSIONS ", " refused)
    set(${lack} "  ${wanted} (found, but of no use: ${refused})\n" PARENT_SCOPE)
  else()
    set(${lack} "  ${wanted}\n" PARENT_SCOPE)
  endif()
endmacro()

# xsimd's package accepts only a request for its own major version, so each is asked for in turn.
# Call this first: xtensor's package would otherwise load whichever xsimd it meets.
function(tenon_find_xsimd lack)
  if(NOT TARGET xsimd)
    set(chosen_dir "${xsimd_DIR}")
    find_package(xsimd 14 CONFIG QUIET)
    if(chosen_dir AND NOT xsimd_FOUND) # the refusal cleared it
      set(xsimd_DIR "${chosen_dir}" CACHE PATH "The folder of xsimdConfig.cmake" FORCE)
    endif()
  endif()
  tenon_look_for(xsimd "xsimd 13.2 to 14" xsimd 13.2 CONFIG)
endfunction()

function(tenon_find_xtensor lack)
  tenon_look_for(xtensor "xtensor 0.27, with xtl" xtensor 0.27 CONFIG)
endfunction()

function(tenon_find_hana lack)
  list(PREPEND CMAKE_MODULE_PATH "${CMAKE_CURRENT_FUNCTION_LIST_DIR}")
  tenon_look_for(BoostHana::BoostHana "Boost.Hana, which is among Boost's headers" BoostHana MODULE)
endfunction()

function(tenon_find_json lack)
  tenon_look_for(nlohmann_json::nlohmann_json "nlohmann_json 3.11 or later"
    nlohmann_json 3.11 CONFIG)
endfunction()

# Finds every dependency of the library and any others named, and sets `lacks` to the lines of all
# that are missing. Each of those is first offered to the function PROVIDER(<name> <lack>).
function(tenon_find_dependencies lacks)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" PROVIDER "")
  set(lines "")
  foreach(name IN ITEMS xsimd xtensor hana json ${arg_UNPARSED_ARGUMENTS})
    cmake_language(CALL tenon_find_${name} line)
    if(line AND arg_PROVIDER)
      cmake_language(CALL ${arg_PROVIDER} ${name} line)
    endif()
    string(APPEND lines "${line}")
  endforeach()
  set(${lacks} "${lines}" PARENT_SCOPE)
endfunction()
