tenon_long_tests_follow()

tenon_add_test(bulk_tests SOURCES bulk_test.cpp)
tenon_link_devices(bulk_tests)
add_dependencies(gpu_checks bulk_tests)
