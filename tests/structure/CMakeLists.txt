add_test(NAME "structure: headers include only the layers under them"
  COMMAND "${CMAKE_COMMAND}" -P "${CMAKE_CURRENT_SOURCE_DIR}/check_includes.cmake")
add_test(NAME "structure: an include out of order is found"
  COMMAND "${CMAKE_COMMAND}" "-DROOT=${CMAKE_CURRENT_BINARY_DIR}/sample"
    -P "${CMAKE_CURRENT_SOURCE_DIR}/check_includes_test.cmake")
