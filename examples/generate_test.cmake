# cmake -DPROGRAM=<generate> -DMODEL=<the tests' small Llama> -P generate_test.cmake
cmake_minimum_required(VERSION 3.25)

# The second conversation takes back the answer that is in the cache, and the third some of the
# question too.
file(WRITE conversations.txt "1 7 22 9 30\n1 7 22 9 30 4 11 38\n1 7 15\n")

function(answers result bits temperature seed)
  execute_process(COMMAND "${PROGRAM}" "${MODEL}" ${bits} ${temperature} ${seed} 1 4
    INPUT_FILE conversations.txt OUTPUT_VARIABLE output COMMAND_ERROR_IS_FATAL ANY)
  string(REPLACE "\n\n" "|" output "${output}")
  string(REPLACE "\n" " " output "${output}")
  set(${result} "${output}" PARENT_SCOPE)
endfunction()

# transformers' likeliest tokens, up to the first 4.
answers(likeliest 16 0 1)
if(NOT likeliest STREQUAL "34 37 25 20 24 31 25|31 39 8 7 30|37 7|")
  message(SEND_ERROR "the likeliest tokens are not transformers': ${likeliest}")
endif()

# The first token leads by far more than quantising moves a logit.
answers(quantised 8 0 1)
if(NOT quantised MATCHES "^34 ")
  message(SEND_ERROR "in 8 bits the answers are ${quantised}")
endif()

answers(drawn 16 1 1)
answers(again 16 1 1)
answers(reseeded 16 1 2)
if(NOT drawn STREQUAL again OR drawn STREQUAL reseeded OR drawn STREQUAL likeliest)
  message(SEND_ERROR "draws do not follow the seed: ${drawn}, ${again} and ${reseeded}")
endif()
