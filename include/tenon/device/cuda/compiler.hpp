#pragma once

#include <nvrtc.h>

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include <tenon/device/cuda/api.hpp>
#include <tenon/device/source/writer.hpp>

namespace TENON_NAMESPACE::detail::cuda {

template <>
struct Library<nvrtcResult> {
  static std::string file() { return Loader::file("nvrtc", CUDA_VERSION / 1000); }
  static std::string_view describe(nvrtcResult status) {
    return TENON_NVIDIA(nvrtcGetErrorString).from<nvrtcResult>(status);
  }
};

/// NVRTC, which needs neither a GPU nor a driver.
class Compiler {
 public:
  /// For a card of a compute capability such as 90.
  explicit Compiler(int capability) {
    TENON_NVIDIA(nvrtcVersion)(&major_, &minor_);
    const int known = newest_known_up_to(capability);
    gives_ptx_ = known != capability;
    architecture_ = device::fill("--gpu-architecture=$_$", {gives_ptx_ ? "compute" : "sm", known});
  }

  std::string identity() const {
    std::string text = device::fill("NVRTC $.$", {major_, minor_});
    for (const char* option : options()) text.append(" ").append(option);
    return text;
  }

  /// A cubin. For a card that this NVRTC does not know it is PTX, which the driver then compiles.
  std::string compile(const std::string& source) const {
    library<nvrtcResult>().load_companion(Loader::nvrtc_builtins(major_, minor_));
    const Program program(source);
    const auto flags = options();
    const nvrtcResult status =
        TENON_NVIDIA(nvrtcCompileProgram).attempt(program.handle, int(flags.size()), flags.data());
    if (status != NVRTC_SUCCESS) {
      const std::string log =
          program.get(TENON_NVIDIA(nvrtcGetProgramLogSize), TENON_NVIDIA(nvrtcGetProgramLog));
      fail<DeviceError>(concatenate("CUDA: the kernels did not build (",
                                    Library<nvrtcResult>::describe(status), "):\n", log));
    }
    if (gives_ptx_) return program.get(TENON_NVIDIA(nvrtcGetPTXSize), TENON_NVIDIA(nvrtcGetPTX));
    return program.get(TENON_NVIDIA(nvrtcGetCUBINSize), TENON_NVIDIA(nvrtcGetCUBIN));
  }

 private:
  struct Program {
    nvrtcProgram handle = nullptr;

    explicit Program(const std::string& source) {
      TENON_NVIDIA(nvrtcCreateProgram)(&handle, source.c_str(), "tenon.cu", 0, nullptr, nullptr);
    }
    Program(const Program&) = delete;
    Program& operator=(const Program&) = delete;
    ~Program() { TENON_NVIDIA(nvrtcDestroyProgram).attempt(&handle); }

    std::string get(auto size_of, auto copy) const {
      std::size_t size = 0;
      size_of(handle, &size);
      std::string bytes(size, '\0');
      copy(handle, bytes.data());
      return bytes;
    }
  };

  int newest_known_up_to(int capability) const {
    int count = 0;
    TENON_NVIDIA(nvrtcGetNumSupportedArchs)(&count);
    std::vector<int> known(std::size_t(count), 0);  // in ascending order
    TENON_NVIDIA(nvrtcGetSupportedArchs)(known.data());
    const auto newer = std::ranges::upper_bound(known, capability);
    if (newer == known.begin()) {
      fail<DeviceError>(concatenate("CUDA: a card of compute capability ", capability / 10, ".",
                                    capability % 10, " is too old for NVRTC ", major_, ".",
                                    minor_));
    }
    return *(newer - 1);
  }

  std::array<const char*, 3> options() const {
    return {architecture_.c_str(), "--fmad=false", "--disable-warnings"};
  }

  int major_ = 0;
  int minor_ = 0;
  bool gives_ptx_;
  std::string architecture_;
};

}  // namespace TENON_NAMESPACE::detail::cuda
