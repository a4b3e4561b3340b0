# How each dependency is found, for the build and for the installed package alike. Each function
# defines the dependency's targets if it succeeds, and passes its arguments on to find_package.

# xsimd's package accepts only a request for its own major version, so each is asked for in turn.
# Call this first: xtensor's package would otherwise load whichever xsimd it meets.
function(tenon_find_xsimd)
  set(chosen_dir "${xsimd_DIR}")
  find_package(xsimd 14 CONFIG QUIET)
  if(NOT xsimd_FOUND)
    set_property(CACHE xsimd_DIR PROPERTY VALUE "${chosen_dir}") # a refusal clears it
    find_package(xsimd 13.2 CONFIG ${ARGN})
  endif()
endfunction()

function(tenon_find_xtensor)
  find_package(xtensor 0.27 CONFIG ${ARGN})
endfunction()

function(tenon_find_json)
  find_package(nlohmann_json 3.11 CONFIG ${ARGN})
endfunction()

function(tenon_find_hana)
  list(PREPEND CMAKE_MODULE_PATH "${CMAKE_CURRENT_FUNCTION_LIST_DIR}")
  find_package(BoostHana MODULE ${ARGN})
endfunction()
