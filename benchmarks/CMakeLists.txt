# benchmarks/gpu.py loads this, after the tests on CUDA have passed.
if(TARGET tenon::cuda)
  add_library(gpu_cases MODULE EXCLUDE_FROM_ALL gpu_cases.cpp)
  tenon_configure_target(gpu_cases)
  target_link_libraries(gpu_cases PRIVATE tenon::cuda)
  if(BUILD_TESTING)
    add_dependencies(gpu_checks gpu_cases)
  endif()
endif()

find_package(Eigen3 QUIET NO_MODULE)
if(NOT Eigen3_FOUND)
  message(STATUS "The CPU benchmarks are left out, since Eigen was not found")
  return()
endif()

# benchmarks/speed.py loads this and times its functions beside the peers.
add_library(speed_cases MODULE tenon_cases.cpp eigen_cases.cpp)
tenon_configure_target(speed_cases)
target_link_libraries(speed_cases PRIVATE Eigen3::Eigen)

# benchmarks/compile_time.py takes the commands for these from compile_commands.json.
add_library(compile_time_cases OBJECT EXCLUDE_FROM_ALL
  compile_time/digits.cpp compile_time/eigen_matmul.cpp compile_time/residual.cpp
  compile_time/resnet18.cpp compile_time/wide_resnet.cpp)
tenon_configure_target(compile_time_cases PORTABLE)
target_link_libraries(compile_time_cases PRIVATE Eigen3::Eigen)
