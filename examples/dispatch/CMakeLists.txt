if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" OR MSVC)
  return()
endif()

add_executable(dispatch main.cpp)
tenon_add_dispatch(dispatch SOURCES classifier.cpp INSTRUCTION_SETS avx2)
tenon_configure_target(dispatch PORTABLE)

if(NOT BUILD_TESTING)
  return()
endif()

tenon_long_tests_follow()

add_test(NAME dispatch COMMAND dispatch)

find_program(TENON_QEMU_X86_64 qemu-x86_64)
if(TENON_QEMU_X86_64)
  add_test(NAME dispatch.without_avx2
    COMMAND "${TENON_QEMU_X86_64}" -cpu Opteron_G1 $<TARGET_FILE:dispatch>)
else()
  tenon_skip_test(dispatch.without_avx2 "it needs qemu-x86_64")
endif()
