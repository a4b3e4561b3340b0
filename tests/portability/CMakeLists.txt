# `run` builds the check in its own ways. This target shows it to clang-tidy and to editors.
if(UNIX)
  add_executable(portability_check EXCLUDE_FROM_ALL check.cpp)
  tenon_configure_target(portability_check)
endif()
