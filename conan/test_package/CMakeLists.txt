cmake_minimum_required(VERSION 3.19)
project(consumer LANGUAGES CXX)

set(DEVICES "" CACHE STRING "The components to link: any of cuda and opencl")

find_package(tenon CONFIG REQUIRED COMPONENTS ${DEVICES})

add_executable(consumer consumer.cpp)
add_executable(consumer_compiled consumer.cpp)
target_link_libraries(consumer PRIVATE tenon::tenon)
target_link_libraries(consumer_compiled PRIVATE tenon::compiled)
foreach(device IN LISTS DEVICES)
  target_link_libraries(consumer PRIVATE tenon::${device})
  target_link_libraries(consumer_compiled PRIVATE tenon::${device})
endforeach()
