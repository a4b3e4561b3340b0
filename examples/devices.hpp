#pragma once

#include <tenon/tenon.hpp>

#ifdef TENON_WITH_CUDA
#include <tenon/cuda.hpp>
#endif
#ifdef TENON_WITH_OPENCL
#include <tenon/opencl.hpp>
#endif

#include <stdexcept>
#include <string>

/// Returns `use(device)` for the device that a command line names. "auto" pairs the CPU with CUDA
/// if there is such a GPU, and else with OpenCL.
auto with_device(const std::string& name, const auto& use) {
  using namespace tenon;
#ifdef TENON_WITH_CUDA
  if (name == "cuda") return use(Cuda{});
  if (name == "auto" && !Cuda::devices().empty()) return use(Auto{Cpu{}, Cuda{}});
#endif
#ifdef TENON_WITH_OPENCL
  if (name == "opencl") return use(OpenCl{});
  if (name == "auto") return use(Auto{Cpu{}, OpenCl{}});
#endif
  if (name == "cpu" || name == "auto") return use(Cpu{});
  if (name == "cuda" || name == "opencl") {
    throw std::invalid_argument("this program was built without " + name);
  }
  throw std::invalid_argument("--device must be cpu, opencl, cuda or auto");
}
