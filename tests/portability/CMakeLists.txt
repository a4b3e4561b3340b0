# `run` builds the checks in its own ways. These targets show them to clang-tidy and to editors.
if(UNIX)
  foreach(name IN ITEMS check bytes gradients)
    add_executable(portability_${name} EXCLUDE_FROM_ALL ${name}.cpp)
    tenon_configure_target(portability_${name})
  endforeach()
endif()
