# These replace the drivers' functions with their own, so they need a program to themselves.

tenon_long_tests_follow()

tenon_add_test(device_driver_tests SOURCES cuda_test.cpp opencl_test.cpp)
tenon_link_devices(device_driver_tests)
target_link_libraries(device_driver_tests PRIVATE ${CMAKE_DL_LIBS})
if(TARGET tenon::cuda)
  target_link_options(device_driver_tests PRIVATE
    LINKER:--wrap=dlopen "LINKER:--export-dynamic-symbol=cu*")
endif()
