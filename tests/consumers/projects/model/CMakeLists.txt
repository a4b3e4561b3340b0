cmake_minimum_required(VERSION 3.19)
project(model LANGUAGES CXX)

find_package(tenon REQUIRED)

add_executable(app main.cpp)
tenon_add_model(app mlp.onnx BOUNDS batch=8 EMBED)
