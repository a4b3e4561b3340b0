# <page>_test.cpp and <page>_<topic>_test.cpp run the code of docs/<page>.md, and check_pages.cmake
# keeps it the same in both. Code that needs an accelerator is in tests/device/ and tests/bulk/,
# which compile those already.

add_test(NAME "docs: each block of code is in a source, and each link leads somewhere"
  COMMAND "${CMAKE_COMMAND}" -P "${CMAKE_CURRENT_SOURCE_DIR}/check_pages.cmake")
add_test(NAME "docs: a changed block or a broken link is found"
  COMMAND "${CMAKE_COMMAND}" "-DROOT=${CMAKE_CURRENT_BINARY_DIR}/sample"
    -P "${CMAKE_CURRENT_SOURCE_DIR}/check_pages_test.cmake")

add_test(NAME "docs: the reference lists every op, layer, optimiser and model"
  COMMAND "${CMAKE_COMMAND}" -P "${CMAKE_CURRENT_SOURCE_DIR}/check_reference.cmake")
add_test(NAME "docs: a name that the reference lacks is found"
  COMMAND "${CMAKE_COMMAND}" "-DROOT=${CMAKE_CURRENT_BINARY_DIR}/sample_reference"
    -P "${CMAKE_CURRENT_SOURCE_DIR}/check_reference_test.cmake")

tenon_long_tests_follow()

file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
tenon_join_sources(docs_tests sources)
tenon_add_test(docs_tests SOURCES ${sources})
