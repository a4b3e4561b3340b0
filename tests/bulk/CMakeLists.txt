tenon_add_test(bulk_tests SOURCES bulk_test.cpp)
tenon_link_devices(bulk_tests)
add_dependencies(gpu_checks bulk_tests)

tenon_add_threads_test(bulk_threads_tests SOURCES threads_test.cpp OPTIONS ${unoptimised})
