# Runs play_nam on each model in DATA, where <model>_output.npy is what it must make of input.npy.
# With REFUSALS, it instead damages the models of data/nam, and checks the errors.
#
#   cmake -DPROGRAM=play_nam -DTOOL=nam_wav_tool -DDATA=data/nam -DRATE=1000 [-DREFUSALS=ON]
#     -P play_nam_test.cmake

cmake_minimum_required(VERSION 3.25)

set(scratch "${CMAKE_CURRENT_BINARY_DIR}/play_nam_test_${RATE}${REFUSALS}")
file(REMOVE_RECURSE "${scratch}")
file(MAKE_DIRECTORY "${scratch}")
set(in "${scratch}/in.wav")
set(out "${scratch}/out.wav")

function(must_succeed)
  execute_process(COMMAND ${ARGN} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

must_succeed("${TOOL}" make "${in}" "${DATA}/input.npy" ${RATE})

if(NOT REFUSALS)
  file(GLOB models "${DATA}/*.nam")
  if(NOT models)
    message(FATAL_ERROR "${DATA} has no models")
  endif()
  foreach(model IN LISTS models)
    cmake_path(GET model STEM name)
    message(STATUS "${name}")
    must_succeed("${PROGRAM}" "${model}" "${in}" "${out}")
    must_succeed("${TOOL}" compare "${out}" "${DATA}/${name}_output.npy" ${RATE})
  endforeach()
  return()
endif()

# The program must fail with a message that matches the pattern, and leave the folder as it was.
function(expect_error pattern)
  file(WRITE "${out}" "the last run's")
  file(GLOB before "${scratch}/*")
  execute_process(COMMAND "${PROGRAM}" ${ARGN} ERROR_VARIABLE text RESULT_VARIABLE status)
  file(GLOB after "${scratch}/*")
  file(READ "${out}" content)
  if(NOT status MATCHES "^[12]$" OR NOT text MATCHES "${pattern}")
    message(FATAL_ERROR "${ARGN}\nshould fail with '${pattern}', but gave ${status}:\n${text}")
  elseif(NOT before STREQUAL after OR NOT content STREQUAL "the last run's")
    message(FATAL_ERROR "${ARGN}\nfailed, but wrote to ${scratch}")
  endif()
endfunction()

function(expect_refused_text pattern text)
  file(WRITE "${scratch}/damaged.nam" "${text}")
  expect_error("damaged.nam: .*${pattern}" "${scratch}/damaged.nam" "${in}" "${out}")
endfunction()

# The further arguments are the keys that lead to a setting of the model, and its new value in JSON.
function(expect_refused name pattern)
  file(READ "${DATA}/${name}.nam" text)
  string(JSON text SET "${text}" ${ARGN})
  expect_refused_text("${pattern}" "${text}")
endfunction()

set(model "${DATA}/gated.nam")
expect_error("Usage" "${model}" "${in}")
expect_error("absent.nam: cannot read" "${scratch}/absent.nam" "${in}" "${out}")
expect_error("absent.wav: cannot read" "${model}" "${scratch}/absent.wav" "${out}")
expect_error("gated.nam: cannot read" "${model}" "${model}" "${out}")
expect_error("out.wav: cannot write" "${model}" "${in}" "${scratch}/absent/out.wav")
expect_error("not a regular file" "${model}" "${in}" "${scratch}")
expect_error("would replace .*in.wav" "${model}" "${in}" "${in}")
must_succeed("${TOOL}" make "${scratch}/fast.wav" "${DATA}/input.npy" 44100)
expect_error("44100 Hz.* ${RATE} Hz" "${model}" "${scratch}/fast.wav" "${out}")

file(READ "${model}" start LIMIT 700)
expect_refused_text("not valid JSON" "${start}")
expect_refused_text("must be an object" "[1, 2]")

set(array config layers 0)
expect_refused(gated "weights has 2 numbers, but the config needs" weights "[1, 2]")
expect_refused(gated "weights has [0-9]+ numbers, but" ${array} kernel_size 2)
expect_refused(gated "weights has [0-9]+ numbers, but" config layers 1 kernel_size 900)
expect_refused(gated "weights.3. must be a number" weights 3 1e39)
expect_refused(gated "channels must be a whole number" ${array} channels 4000000000)
expect_refused(gated "dilations.1. must be a whole number" ${array} dilations 1 -2)
expect_refused(gated "too far into the past" ${array} dilations 1 1000000)
expect_refused(gated "input_size must be 1" ${array} input_size 2)
expect_refused(gated "the head before it gives 1" ${array} head_size 1)
expect_refused(gated "into 2 groups" ${array} groups_input 2)
expect_refused(gated "one element for each of 3 layers" ${array} activation [=[["Tanh"]]=])
expect_refused(gated "'Mish', which is not supported" ${array} activation [["Mish"]])
expect_refused(gated "layers.0..echo is not supported" ${array} echo [[{"active": true}]])
expect_refused(gated "head1x1_post_film is not supported" ${array} head1x1_post_film {})
expect_refused(gated "'ConvNet'" architecture [["ConvNet"]])
expect_refused(gated "version is '0.4.0'" version [["0.4.0"]])
expect_refused(modulated "activation.gain is not supported" config head activation gain 2)
expect_refused(modulated "sample_rate is 2000" config condition_dsp sample_rate 2000)

set(lstm config submodels 1 model config)
expect_refused(container "weights has [0-9]+ numbers, but" ${lstm} hidden_size 4096)
expect_refused(container "bidirectional is not supported" ${lstm} bidirectional true)
