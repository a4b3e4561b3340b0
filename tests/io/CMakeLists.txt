set(TENON_SHARED_DATA_DIR "${PROJECT_SOURCE_DIR}/../shared/data"
  CACHE PATH "Files from other projects, for the tests that load them")

file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
tenon_add_test(io_tests SOURCES ${sources})
target_compile_definitions(io_tests PRIVATE
  "TENON_IO_DATA_DIR=\"${CMAKE_CURRENT_SOURCE_DIR}/data\""
  "TENON_SHARED_DATA_DIR=\"${TENON_SHARED_DATA_DIR}\"")
