# cmake -DLINKS=<folder> -P provide.cmake
#
# Installs the dependencies that the presets pin, and links their headers as <folder>/<name>.

cmake_minimum_required(VERSION 3.25)
cmake_path(SET PROJECT_SOURCE_DIR NORMALIZE "${CMAKE_CURRENT_LIST_DIR}/../..")
set(PROJECT_IS_TOP_LEVEL ON) # so they share the checkout's .deps/
include("${PROJECT_SOURCE_DIR}/cmake/provide.cmake")

foreach(name IN ITEMS xsimd xtensor hana json)
  tenon_install_with_conda(${name} prefix)
  if(NOT prefix)
    message(FATAL_ERROR "${name} was not installed. It needs micromamba, mamba or conda.")
  endif()
  file(CREATE_LINK "${prefix}/include" "${LINKS}/${name}" SYMBOLIC)
endforeach()
