#pragma once

#include <nvrtc.h>

#include <array>
#include <string>

#include <tenon/device/cuda/api.hpp>
#include <tenon/device/source/writer.hpp>

namespace tenon::detail::cuda {

template <>
struct Library<nvrtcResult> {
  static std::string file() { return device::fill("libnvrtc.so.$", {CUDA_VERSION / 1000}); }
  static std::string_view describe(nvrtcResult status) {
    return TENON_NVIDIA(nvrtcGetErrorString).from<nvrtcResult>(status);
  }
};

/// NVRTC, which needs neither a GPU nor a driver.
class Compiler {
 public:
  /// For a compute capability such as 90.
  explicit Compiler(int capability)
      : architecture_(device::fill("--gpu-architecture=sm_$", {capability})) {}

  std::string identity() const {
    std::string text = "NVRTC " + version();
    for (const char* option : options()) text.append(" ").append(option);
    return text;
  }

  /// A cubin.
  std::string compile(const std::string& source) const {
    library<nvrtcResult>().load_companion("libnvrtc-builtins.so." + version());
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

  static std::string version() {
    int major_version = 0;
    int minor_version = 0;
    TENON_NVIDIA(nvrtcVersion)(&major_version, &minor_version);
    return device::fill("$.$", {major_version, minor_version});
  }

  std::array<const char*, 3> options() const {
    return {architecture_.c_str(), "--fmad=false", "--disable-warnings"};
  }

  std::string architecture_;
};

}  // namespace tenon::detail::cuda
