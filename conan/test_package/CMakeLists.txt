cmake_minimum_required(VERSION 3.18)
project(consumer LANGUAGES CXX)

set(DEVICES "" CACHE STRING "The components to link: any of cuda and opencl")

find_package(tenon CONFIG REQUIRED COMPONENTS ${DEVICES})

add_executable(consumer consumer.cpp)
target_link_libraries(consumer PRIVATE tenon::tenon)
foreach(device IN LISTS DEVICES)
  target_link_libraries(consumer PRIVATE tenon::${device})
endforeach()
