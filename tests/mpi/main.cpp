// A failed REQUIRE would leave the other ranks waiting, so these tests only CHECK.

#include <mpi.h>

#include <catch2/catch_session.hpp>

#include "support/counting_new.hpp"

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  Catch::Session session;
  session.configData().runOrder = Catch::TestRunOrder::Declared;  // the same on every rank
  const int status = session.run(argc, argv);
  MPI_Finalize();
  return status;
}
