# benchmarks/gpu.py loads this, after the tests on CUDA have passed.
if(TARGET tenon::cuda)
  add_library(gpu_cases MODULE EXCLUDE_FROM_ALL gpu_cases.cpp)
  tenon_configure_target(gpu_cases)
  target_link_libraries(gpu_cases PRIVATE tenon::cuda)
  if(TARGET tenon::onnx)
    target_sources(gpu_cases PRIVATE gpu_import.cpp)
    target_link_libraries(gpu_cases PRIVATE tenon::onnx)
  endif()
  if(TARGET gpu_checks)
    add_dependencies(gpu_checks gpu_cases) # Make would build two named targets one after the other
  endif()
endif()

# benchmarks/run builds those of these libraries that its cases need, and loads them.
function(add_benchmark_library name)
  add_library(${name} MODULE EXCLUDE_FROM_ALL ${ARGN})
  tenon_configure_target(${name})
  # With hidden symbols, calls cost what they do in an executable.
  set_target_properties(${name} PROPERTIES CXX_VISIBILITY_PRESET hidden)
endfunction()

# One library for each section of typed.cpp. clang-tidy gets a single command, with all of them.
add_benchmark_library(typed_all native/typed.cpp)
foreach(section cnn_step control conv3x3 encoder fourier kernels latency matmul_rate mlp_step
    products recurrent resnet18 solve tiny_mlp_step wavenet)
  string(TOUPPER WITH_${section} switch)
  add_benchmark_library(typed_${section} native/typed.cpp)
  set_target_properties(typed_${section} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  target_compile_definitions(typed_${section} PRIVATE ${switch})
  target_compile_definitions(typed_all PRIVATE ${switch})
endforeach()
add_benchmark_library(graphs native/graphs.cpp)
add_benchmark_library(language native/language.cpp)
add_benchmark_library(peer_loops native/loops.cpp)

if(TARGET tenon::onnx)
  add_benchmark_library(imported native/imported.cpp)
  target_link_libraries(imported PRIVATE tenon::onnx)
  set(policy "${PROJECT_SOURCE_DIR}/build/onnx_models/policy.onnx") # from onnx_models.py
  if(EXISTS "${policy}" AND NOT BUILD_TESTING)
    add_benchmark_library(typed_policy native/policy.cpp)
    tenon_add_model(typed_policy "${policy}")
  endif()
endif()

if(TARGET tenon::mpi)
  add_executable(ranks_steps EXCLUDE_FROM_ALL native/ranks.cpp)
  tenon_configure_target(ranks_steps)
  target_link_libraries(ranks_steps PRIVATE tenon::mpi)
endif()

add_executable(swap EXCLUDE_FROM_ALL native/swap.cpp)
tenon_configure_target(swap)

add_executable(minimal EXCLUDE_FROM_ALL native/minimal.cpp)
tenon_configure_target(minimal)
target_link_options(minimal PRIVATE -s)

find_package(Eigen3 QUIET NO_MODULE)
if(NOT Eigen3_FOUND)
  message(STATUS "The benchmarks that need Eigen are left out, since it was not found")
  return()
endif()

# One library for each of the modules entrants/eigen*.py.
foreach(module eigen eigen_control eigen_recurrent)
  add_benchmark_library(peer_${module} native/${module}.cpp)
  target_link_libraries(peer_${module} PRIVATE Eigen3::Eigen)
endforeach()

# benchmarks/compile_time.py takes the command for these from compile_commands.json.
add_library(compile_time_cases OBJECT EXCLUDE_FROM_ALL
  compile_time/digits.cpp compile_time/eigen_matmul.cpp compile_time/graph_loader.cpp
  compile_time/residual.cpp compile_time/resnet18.cpp compile_time/wavenet.cpp
  compile_time/wide_resnet.cpp)
tenon_configure_target(compile_time_cases PORTABLE)
target_link_libraries(compile_time_cases PRIVATE Eigen3::Eigen)
# Tenon's OpenMP flag would add Eigen's threads to the unit, and so flatter every ratio.
target_compile_definitions(compile_time_cases PRIVATE EIGEN_DONT_PARALLELIZE)
