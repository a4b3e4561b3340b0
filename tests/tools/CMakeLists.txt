# make_header, and what it writes.

tenon_long_tests_follow()

tenon_define_make_header()
tenon_configure_target(tenon_make_header)
target_link_libraries(tenon_make_header PRIVATE test_tenon $<TARGET_NAME_IF_EXISTS:test_onnx>)
tenon_use_precompiled(tenon_make_header UNOPTIMISED)

tenon_add_test(tools_tests SOURCES make_header_test.cpp)
# clang-tidy reads the compile commands before anything is built, and so before these headers exist.
set_target_properties(tools_tests PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

set(mxnet ../import/mxnet/data)
tenon_add_model(tools_tests data/odd.json)
tenon_add_model(tools_tests ${mxnet}/net-symbol.json NAME net WEIGHTS ${mxnet}/net-0000.params
  SHAPES x=8,1,4,4)

if(TARGET tenon::onnx)
  set(onnx ../import/onnx/data)
  target_compile_definitions(tools_tests PRIVATE TENON_WITH_ONNX)
  tenon_add_model(tools_tests ${onnx}/mlp.onnx BOUNDS batch=8 EMBED)
  tenon_add_model(tools_tests ${onnx}/encoder.onnx BOUNDS batch=4 seq=8)
  tenon_add_model(tools_tests ${onnx}/images.onnx SIZES batch=2 BOUNDS h=9 w=8)
  tenon_add_model(tools_tests ${onnx}/oldest.onnx SHAPES x=2,2,3,4)
  tenon_add_model(tools_tests ${onnx}/recurrent.onnx BOUNDS steps=6)
  tenon_add_model(tools_tests ${onnx}/control.onnx BOUNDS n=5)
  foreach(name IN ITEMS dynamic float16 n_bits qdq)
    tenon_add_model(tools_tests ${onnx}/${name}.onnx NAME static_${name} SIZES n=1 STATIC)
  endforeach()
endif()

add_test(NAME "tools: make_header names what is wrong, and then writes nothing"
  COMMAND "${CMAKE_COMMAND}" -DPROGRAM=$<TARGET_FILE:tenon_make_header>
    -P "${CMAKE_CURRENT_SOURCE_DIR}/refusals_test.cmake")
