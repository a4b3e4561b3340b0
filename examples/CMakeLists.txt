set(TENON_FASHION_MNIST_DIR /usr/share/datasets/fashion-mnist
  CACHE PATH "Fashion-MNIST, for the tests that train on it")

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
find_path(SNDFILE_INCLUDE_DIR sndfile.h)
find_library(SNDFILE_LIBRARY sndfile)
if(SNDFILE_INCLUDE_DIR AND SNDFILE_LIBRARY)
  add_library(sndfile_for_examples INTERFACE IMPORTED)
  target_include_directories(sndfile_for_examples INTERFACE "${SNDFILE_INCLUDE_DIR}")
  target_link_libraries(sndfile_for_examples INTERFACE "${SNDFILE_LIBRARY}")
else()
  message(STATUS "The example play_nam is left out, since libsndfile was not found")
  list(FILTER sources EXCLUDE REGEX "/play_nam.cpp$")
endif()
if(TENON_BUILD_HEAVY_EXAMPLES)
  file(GLOB heavy_sources CONFIGURE_DEPENDS heavy/*.cpp)
  if(NOT TARGET tenon::onnx)
    list(FILTER heavy_sources EXCLUDE REGEX "_onnx.cpp$")
  endif()
endif()
foreach(source IN LISTS sources heavy_sources)
  cmake_path(GET source STEM name)
  add_executable(${name} "${source}")
  tenon_configure_target(${name})
  tenon_link_devices(${name})
  target_compile_definitions(${name} PRIVATE
    "TENON_DIGITS_DIR=\"${CMAKE_CURRENT_SOURCE_DIR}/data/digits\"")
endforeach()

foreach(name IN ITEMS run_graph fine_tune_onnx)
  if(TARGET tenon::onnx AND TARGET ${name})
    target_link_libraries(${name} PRIVATE tenon::onnx $<TARGET_NAME_IF_EXISTS:test_onnx>)
    target_compile_definitions(${name} PRIVATE TENON_WITH_ONNX)
  endif()
endforeach()

target_link_libraries(train_cnn PRIVATE $<TARGET_NAME_IF_EXISTS:tenon::mpi>)

if(TARGET play_nam)
  target_link_libraries(play_nam PRIVATE sndfile_for_examples)
endif()

add_custom_target(demo COMMAND train_mlp COMMENT "Training on handwritten digits" USES_TERMINAL)

# It shows compiler flags, and runs no code of its own.
if(NOT TENON_SANITIZE AND (TENON_LONG_TESTS OR NOT BUILD_TESTING))
  add_subdirectory(dispatch)
endif()

if(NOT BUILD_TESTING)
  return()
endif()

# Beside the tests, the examples take what those have compiled.
foreach(source IN LISTS sources heavy_sources)
  cmake_path(GET source STEM name)
  target_link_libraries(${name} PRIVATE test_tenon)
  if(NOT TENON_LONG_TESTS)
    set_target_properties(${name} PROPERTIES EXCLUDE_FROM_ALL ON)
  endif()
  if(name MATCHES "^(generate|play_nam|run_graph)$")
    tenon_use_precompiled(${name} UNOPTIMISED)
  else()
    tenon_use_precompiled(${name})
  endif()
endforeach()
if(TENON_SANITIZE)
  # They are too slow to run.
  set_target_properties(generate ilqr_quadrotor rk4_control train_cnn
    PROPERTIES EXCLUDE_FROM_ALL ON)
endif()

tenon_long_tests_follow()

# Adds a test that runs the command, or that reports a skip if there is an obstacle.
function(add_example_test name obstacle)
  if(obstacle)
    tenon_skip_test(${name} "${obstacle}")
    return()
  endif()
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "")
  add_test(NAME ${name} COMMAND ${arg_UNPARSED_ARGUMENTS})
  set_tests_properties(${name} PROPERTIES SKIP_REGULAR_EXPRESSION Skipped)
endfunction()

set(too_slow "")
if(TENON_SANITIZE)
  set(too_slow "it is too slow under the sanitizers")
endif()

set(script -P "${CMAKE_CURRENT_SOURCE_DIR}/run_graph_test.cmake")
add_example_test(run_graph "" "${CMAKE_COMMAND}" -DPROGRAM=$<TARGET_FILE:run_graph> ${script})
foreach(device IN ITEMS opencl cuda auto)
  add_example_test(run_graph.on_${device} "${too_slow}" "${CMAKE_COMMAND}" -DDEVICE=${device}
    -DPROGRAM=$<TARGET_FILE:run_graph> ${script})
endforeach()

set(no_onnx "")
if(NOT TARGET tenon::onnx)
  set(no_onnx "protozero was not found")
endif()
add_example_test(run_graph.onnx "${no_onnx}" "${CMAKE_COMMAND}" -DPROGRAM=$<TARGET_FILE:run_graph>
  -DONNX=ON ${script})

add_test(NAME stream_audio COMMAND stream_audio)
add_test(NAME tutorial COMMAND tutorial "${CMAKE_CURRENT_SOURCE_DIR}/data/digits")

if(TENON_SANITIZE)
  add_test(NAME train_mlp.one_epoch COMMAND train_mlp --epochs 1 --explain --curve curve.svg)
else()
  add_test(NAME train_mlp.digits COMMAND train_mlp --min-accuracy 95)
endif()

add_example_test(rk4_control "${too_slow}" rk4_control)
add_example_test(ilqr_quadrotor "${too_slow}" ilqr_quadrotor)
add_example_test(generate "${too_slow}" "${CMAKE_COMMAND}" -DPROGRAM=$<TARGET_FILE:generate>
  "-DMODEL=${PROJECT_SOURCE_DIR}/tests/import/transformers/data/llama"
  -P "${CMAKE_CURRENT_SOURCE_DIR}/generate_test.cmake")

set(no_audio "libsndfile was not found")
if(TARGET play_nam)
  set(no_audio "")
  add_executable(nam_wav_tool nam/wav_tool.cpp)
  tenon_configure_target(nam_wav_tool)
  target_link_libraries(nam_wav_tool PRIVATE test_tenon sndfile_for_examples)
  tenon_use_precompiled(nam_wav_tool UNOPTIMISED)
endif()
set(no_amplifiers "${no_audio}")
if(NOT IS_DIRECTORY "${TENON_SHARED_DATA_DIR}/nam")
  set(no_amplifiers "there is no ${TENON_SHARED_DATA_DIR}/nam")
endif()
set(script -DPROGRAM=$<TARGET_FILE:play_nam> -DTOOL=$<TARGET_FILE:nam_wav_tool>
  -P "${CMAKE_CURRENT_SOURCE_DIR}/play_nam_test.cmake")
set(small_models "-DDATA=${CMAKE_CURRENT_SOURCE_DIR}/data/nam" -DRATE=1000)
add_example_test(play_nam.settings "${no_audio}" "${CMAKE_COMMAND}" ${small_models} ${script})
add_example_test(play_nam.refusals "${no_audio}" "${CMAKE_COMMAND}" ${small_models} -DREFUSALS=ON
  ${script})
add_example_test(play_nam.amplifiers "${no_amplifiers}" "${CMAKE_COMMAND}"
  "-DDATA=${TENON_SHARED_DATA_DIR}/nam" -DRATE=48000 ${script})

set(no_fashion "${too_slow}")
if(NOT IS_DIRECTORY "${TENON_FASHION_MNIST_DIR}")
  set(no_fashion "there is no ${TENON_FASHION_MNIST_DIR}")
elseif(NOT ZLIB_FOUND)
  set(no_fashion "zlib was not found")
endif()
add_example_test(train_mlp.fashion_mnist "${no_fashion}"
  train_mlp "${TENON_FASHION_MNIST_DIR}" --epochs 5 --min-accuracy 86.5)
add_example_test(train_cnn.fashion_mnist "${no_fashion}"
  train_cnn "${TENON_FASHION_MNIST_DIR}" --epochs 2 --min-accuracy 85.5)

set(compare -P "${CMAKE_CURRENT_SOURCE_DIR}/compare_devices.cmake")
if(no_fashion)
  add_example_test(train_cnn.on_3_ranks "${no_fashion}")
else()
  set(command $<TARGET_FILE:train_cnn> "${TENON_FASHION_MNIST_DIR}" --batches 5)
  list(JOIN command "$<SEMICOLON>" command)
  tenon_add_mpi_test(train_cnn.on_3_ranks 3 "${CMAKE_COMMAND}" -DDEVICE=cpu "-DMPIRUN=@MPIRUN@"
    "-DCOMMAND=${command}" ${compare})
endif()
foreach(device IN ITEMS opencl cuda auto)
  add_example_test(train_mlp.on_${device} "${too_slow}" "${CMAKE_COMMAND}" -DDEVICE=${device}
    "-DCOMMAND=$<TARGET_FILE:train_mlp>;--epochs;2" ${compare})
  add_example_test(train_cnn.on_${device} "${no_fashion}" "${CMAKE_COMMAND}" -DDEVICE=${device}
    "-DCOMMAND=$<TARGET_FILE:train_cnn>;${TENON_FASHION_MNIST_DIR};--batches;3" ${compare})
endforeach()

add_dependencies(gpu_checks run_graph train_cnn train_mlp)
