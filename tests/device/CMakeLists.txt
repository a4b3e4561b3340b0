file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
tenon_join_sources(device_tests sources)
tenon_add_test(device_tests SOURCES ${sources})
tenon_link_devices(device_tests)

if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  add_subdirectory(drivers)
endif()

# The other suites run their Graphs on whichever device TENON_TEST_DEVICE names.
function(run_suite_on device suite subject)
  cmake_parse_arguments(PARSE_ARGV 3 arg "" "SEEDS;LABEL" "")
  set(name "device: ${subject} on ${device}")
  set(environment TENON_TEST_DEVICE=${device})
  if(arg_SEEDS)
    list(APPEND environment TENON_SEEDS=${arg_SEEDS})
  endif()
  add_test(NAME "${name}" COMMAND ${suite}_tests ${arg_UNPARSED_ARGUMENTS})
  set_tests_properties("${name}" PROPERTIES ENVIRONMENT "${environment}" LABELS "${arg_LABEL}"
    SKIP_REGULAR_EXPRESSION "there is no [A-Za-z]+ device[^ ];was not found when the tests")
  add_dependencies(gpu_checks ${suite}_tests)
endfunction()

add_dependencies(gpu_checks device_tests)

set(random_graphs "random graphs match the unfused reference")
run_suite_on(opencl passes "random graphs" "${random_graphs}" SEEDS 0:12)
if(TENON_LONG_TESTS) # whose preset lets PoCL optimise, which doubles the time that it compiles for
  run_suite_on(opencl passes "more random graphs" "${random_graphs}" SEEDS 12:12 LABEL long)
endif()
run_suite_on(nvrtc passes "random graphs" "${random_graphs}" SEEDS 0:20)
foreach(first RANGE 0 250 50)
  set(device cuda)
  if(first GREATER_EQUAL 150)
    set(device cuda-libraries)
  endif()
  run_suite_on(${device} passes "random graphs from ${first}" "${random_graphs}" SEEDS ${first}:50)
endforeach()
foreach(device IN ITEMS cuda cuda-libraries)
  run_suite_on(${device} nn "layers" ~[cpu])
  run_suite_on(${device} optim "optimisers")
endforeach()

# benchmarks/gpu runs these last. A skip for want of another device would hide a shard's failures.
foreach(shard RANGE 11)
  run_suite_on(cuda ops "ops, part ${shard}" "~[opencl]~[nvrtc]" --shard-count 12
    --shard-index ${shard} LABEL breadth)
endforeach()
run_suite_on(cuda graph "named sizes" --filenames-as-tags "[#sizes_test]" LABEL breadth)
run_suite_on(cuda import "language models" "Llama and GPT-2 give transformers' logits on cuda"
  LABEL breadth)
if(TARGET tenon::onnx)
  run_suite_on(cuda import "ONNX models" "ONNX: models give*" LABEL breadth)
endif()
