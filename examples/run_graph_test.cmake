# Runs run_graph on a small model, as MXNet saved it and as Tenon did, and on bad arguments.
#
#   cmake -DPROGRAM=build/demo/examples/run_graph [-DDEVICE=opencl] -P run_graph_test.cmake

set(data "${CMAKE_CURRENT_LIST_DIR}/../tests/import/mxnet/data")
if(NOT DEVICE)
  set(DEVICE cpu)
endif()
set(scratch "${CMAKE_CURRENT_BINARY_DIR}/run_graph_test_${DEVICE}")
file(REMOVE_RECURSE "${scratch}")
file(MAKE_DIRECTORY "${scratch}")

set(symbol "${data}/net-symbol.json")
set(params "${data}/net-0000.params")
set(input --input "x=${data}/net-input.npy")
set(output --output "${scratch}/out.npy")

# The program must end with this status, and print something that matches the pattern.
function(expect status pattern)
  file(REMOVE "${scratch}/out.npy")
  execute_process(COMMAND "${PROGRAM}" --device ${DEVICE} ${ARGN}
    OUTPUT_VARIABLE text ERROR_VARIABLE text RESULT_VARIABLE actual)
  if(NOT DEVICE STREQUAL cpu AND
     text MATCHES "built without|there is no [A-Za-z]+ device|cannot load libcuda")
    message(FATAL_ERROR "Skipped: ${DEVICE} is absent")
  elseif(NOT actual STREQUAL status OR NOT text MATCHES "${pattern}")
    message(FATAL_ERROR "${ARGN}\nshould give ${status} and '${pattern}', not ${actual}:\n${text}")
  elseif(NOT status EQUAL 0 AND EXISTS "${scratch}/out.npy")
    message(FATAL_ERROR "${ARGN}\nfailed, but wrote an output")
  endif()
endfunction()

# It must write the classes that MXNet gave.
function(expect_classes pattern)
  expect(0 "${pattern}" ${ARGN} ${input} ${output})
  file(READ "${scratch}/out.npy" actual HEX)
  file(READ "${data}/net-output.npy" expected HEX)
  if(NOT actual STREQUAL expected)
    message(FATAL_ERROR "${ARGN}\nwrote\n${actual}\nand not\n${expected}")
  endif()
endfunction()

expect_classes("^$" "${symbol}" "${params}")
expect_classes("^$" "${symbol}" "${data}/net.safetensors" --input "softmax_label=${data}/net-output.npy")
expect_classes("^$" "${data}/net.json" "${data}/net.safetensors") # saved for upto<2> rows, given 8
expect_classes("^$" "${data}/net.json" "${params}")
expect_classes("arena.*GFLOP/s" "${symbol}" "${params}" --explain --profile --dot "${scratch}/g.dot")
file(READ "${scratch}/g.dot" drawing)
if(NOT drawing MATCHES "^digraph.*conv_weight")
  message(FATAL_ERROR "--dot wrote:\n${drawing}")
endif()

expect(0 "^Usage" --help)
expect(2 "two files" "${symbol}" ${input} ${output})
expect(2 "unknown option --fast" "${symbol}" "${params}" --fast)
expect(2 "--output needs a value" "${symbol}" "${params}" --output)
expect(2 "without --output" "${symbol}" "${params}" ${input})
expect(2 "NAME=FILE" "${symbol}" "${params}" --input x ${output})
expect(2 "'x' is given twice" "${symbol}" "${params}" ${input} ${input} ${output})
expect(2 "--device must be" "${symbol}" "${params}" ${input} ${output} --device abacus)
expect(1 "absent.json" "${scratch}/absent.json" "${params}" ${input} ${output})
expect(1 "absent.params" "${symbol}" "${scratch}/absent.params" ${input} ${output})
expect(1 "cannot write" "${symbol}" "${params}" ${input} ${output} --dot "${scratch}/no/g.dot")

file(READ "${symbol}" text)
string(REPLACE "\"num_hidden\": \"5\"" "\"num_hidden\": \"6\"" text "${text}")
file(WRITE "${scratch}/wider.json" "${text}")
expect(1 "node 'fc': 'fc_weight' must be .6, 16., but is .5, 16."
  "${scratch}/wider.json" "${params}" ${input} ${output})

foreach(graph IN ITEMS "${symbol}" "${data}/net.json")
  expect(1 "'conv_weight'" "${graph}" "${data}/cases.params" ${input} ${output})
  expect(1 "'x'|--input x=" "${graph}" "${params}" ${output})
  expect(1 "'image'" "${graph}" "${params}" --input "image=${data}/net-input.npy" ${output})
  expect(1 "\\[8\\]" "${graph}" "${params}" --input "x=${data}/net-output.npy" ${output})
endforeach()
