set(TENON_FASHION_MNIST_DIR /usr/share/datasets/fashion-mnist
  CACHE PATH "Fashion-MNIST, for the test that trains on it")

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_executable(${name} "${source}")
  tenon_configure_target(${name})
  target_compile_definitions(${name} PRIVATE
    "TENON_DIGITS_DIR=\"${CMAKE_CURRENT_SOURCE_DIR}/data/digits\"")
endforeach()

add_custom_target(demo COMMAND train_mlp COMMENT "Training on handwritten digits" USES_TERMINAL)

if(BUILD_TESTING)
  if(TENON_SANITIZE)
    add_test(NAME train_mlp.one_epoch COMMAND train_mlp --epochs 1 --explain)
  else()
    add_test(NAME train_mlp.digits COMMAND train_mlp --min-accuracy 95)
  endif()

  set(obstacle "")
  if(NOT IS_DIRECTORY "${TENON_FASHION_MNIST_DIR}")
    set(obstacle "there is no ${TENON_FASHION_MNIST_DIR}")
  elseif(NOT ZLIB_FOUND)
    set(obstacle "zlib was not found")
  elseif(TENON_SANITIZE)
    set(obstacle "it is too slow under the sanitizers")
  endif()
  if(obstacle)
    add_test(NAME train_mlp.fashion_mnist COMMAND "${CMAKE_COMMAND}" -E echo "Skipped: ${obstacle}")
    set_tests_properties(train_mlp.fashion_mnist PROPERTIES SKIP_REGULAR_EXPRESSION Skipped)
  else()
    add_test(NAME train_mlp.fashion_mnist
      COMMAND train_mlp "${TENON_FASHION_MNIST_DIR}" --epochs 5 --min-accuracy 86.5)
  endif()
endif()
