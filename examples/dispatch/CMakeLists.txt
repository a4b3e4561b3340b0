if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" OR MSVC)
  return()
endif()

# Of the inline functions that both units have, the linker keeps the first. So the unit that runs
# everywhere comes first, and the wider one last. A unity build or LTO would blur the two.
add_executable(dispatch main.cpp avx2.cpp)
set_source_files_properties(avx2.cpp PROPERTIES COMPILE_OPTIONS "-mavx2;-mfma")
set_target_properties(dispatch PROPERTIES UNITY_BUILD OFF INTERPROCEDURAL_OPTIMIZATION OFF)
tenon_configure_target(dispatch PORTABLE)

if(NOT BUILD_TESTING)
  return()
endif()

add_test(NAME dispatch COMMAND dispatch)

find_program(TENON_QEMU_X86_64 qemu-x86_64)
if(TENON_QEMU_X86_64)
  add_test(NAME dispatch.without_avx2
    COMMAND "${TENON_QEMU_X86_64}" -cpu Opteron_G1 $<TARGET_FILE:dispatch>)
else()
  add_test(NAME dispatch.without_avx2
    COMMAND "${CMAKE_COMMAND}" -E echo "Skipped: it needs qemu-x86_64")
endif()
set_tests_properties(dispatch.without_avx2 PROPERTIES SKIP_REGULAR_EXPRESSION Skipped)
