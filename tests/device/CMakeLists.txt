file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
tenon_add_test(device_tests SOURCES ${sources})
tenon_link_devices(device_tests)

# The other suites run their Graphs on whichever device TENON_TEST_DEVICE names.
function(run_suite_on device suite subject)
  cmake_parse_arguments(PARSE_ARGV 3 arg "" "SEEDS" "")
  set(name "device: ${subject} on ${device}")
  set(environment TENON_TEST_DEVICE=${device})
  if(arg_SEEDS)
    list(APPEND environment TENON_SEEDS=${arg_SEEDS})
  endif()
  add_test(NAME "${name}" COMMAND ${suite}_tests ${arg_UNPARSED_ARGUMENTS})
  set_tests_properties("${name}" PROPERTIES ENVIRONMENT "${environment}"
    SKIP_REGULAR_EXPRESSION "there is no [A-Za-z]+ device[^ ];was not found when the tests")
  add_dependencies(gpu_checks ${suite}_tests)
endfunction()

# What the tests on CUDA need.
add_custom_target(gpu_checks)
add_dependencies(gpu_checks device_tests)

set(random_graphs "random graphs match the unfused reference")
run_suite_on(opencl passes "random graphs" "${random_graphs}" SEEDS 0:20)
run_suite_on(nvrtc passes "random graphs" "${random_graphs}" SEEDS 0:20)
run_suite_on(cuda passes "random graphs" "${random_graphs}" SEEDS 0:150)
run_suite_on(cuda-libraries passes "random graphs" "${random_graphs}" SEEDS 150:150)
foreach(shard RANGE 3)
  run_suite_on(cuda ops "ops, part ${shard}" --shard-count 4 --shard-index ${shard})
endforeach()
foreach(device IN ITEMS cuda cuda-libraries)
  run_suite_on(${device} nn "layers")
  run_suite_on(${device} optim "optimisers")
endforeach()
