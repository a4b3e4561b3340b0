# One program, which mpirun starts on two ranks and on three.

tenon_long_tests_follow()

if(TARGET tenon::mpi)
  file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
  tenon_join_sources(mpi_tests sources)
  add_executable(mpi_tests main.cpp ${sources})
  tenon_configure_target(mpi_tests)
  tenon_link_devices(mpi_tests)
  target_link_libraries(mpi_tests PRIVATE tenon::mpi test_tenon)
  tenon_use_precompiled(mpi_tests UNOPTIMISED)
endif()

foreach(ranks IN ITEMS 2 3)
  tenon_add_mpi_test("mpi: on ${ranks} ranks" ${ranks} "@MPIRUN@" $<TARGET_FILE:mpi_tests>)
endforeach()
tenon_add_mpi_test("mpi: a killed rank ends the job, and leaves a whole checkpoint" 2
  "${CMAKE_COMMAND}" -DPROGRAM=$<TARGET_FILE:mpi_tests> "-DMPIRUN=@MPIRUN@"
  -P "${CMAKE_CURRENT_SOURCE_DIR}/kill_a_rank.cmake")
