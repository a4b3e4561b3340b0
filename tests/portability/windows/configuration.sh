# shellcheck shell=bash
# MinGW-w64's g++ with msvcrt.dll, the oldest C runtime, under Wine.

# The check, with AVX2, and an ONNX import.
configuration_windows() {
  build_for_windows check
  grep -qw avx2 /proc/cpuinfo || end_as "$only_built" "this processor lacks avx2"
  run_under_wine check.exe
}

# The tests of tests/io.
all+=(windows_files)
configuration_windows_files() {
  use_conda catch2-2 --no-deps catch2=2
  build_for_windows io_tests
  run_under_wine io_tests.exe | grep . | tee results
  echo "$(tail -n 1 results), of which $(grep -c ' skipped: ' results) skipped"
}

# make_header, given names that no code page holds.
all+=(windows_tool)
configuration_windows_tool() {
  local name=größe-重み-🎸 data=$root/tests/graph/data
  build_for_windows tenon_make_header
  cp "$data/quantized.json" "$name.json"
  cp "$data/quantized.safetensors" "$name.safetensors"
  run_under_wine make_header.exe "$name.json" "$name.safetensors" --name model --output-dir "$name"
  [[ -s $name/model.hpp && -s $name/model.safetensors ]]
  echo "it wrote $name/model.hpp"
}

# NVIDIA's DLLs are found by CUDA_PATH and by PATH, and never in the working directory.
all+=(windows_nvrtc)
configuration_windows_nvrtc() {
  use_debian g++-mingw-w64-x86-64-posix wine wine64 python3-pip
  python3 -m pip install --quiet --no-deps --platform win_amd64 --only-binary :all: --target . \
    nvidia-cuda-nvrtc==13.0.88 nvidia-cuda-runtime==13.0.96
  compile x86_64-w64-mingw32-g++-posix -std=c++20 -O1 -static -isystem nvidia/cu13/include \
    "$root/tests/portability/windows/nvrtc.cpp" -o nvrtc.exe
  local toolkit=$PWD/größe-重み
  mkdir -p "$toolkit/bin"
  mv nvidia/cu13/bin/x86_64 "$toolkit/bin/x64" # where NVIDIA's installer puts them
  start_wine
  unset CUDA_PATH
  (cd "$toolkit/bin/x64" && WINEPATH=. wine ../../../nvrtc.exe) | grep 'cannot load nvrtc64_130_0'
  WINEPATH=Z:$toolkit/bin/x64 wine nvrtc.exe | grep 'a cubin'
  CUDA_PATH=Z:$toolkit wine nvrtc.exe | tr -d '\r' | grep 'a cubin'
}

# Every header for users compiles after <windows.h>, and leaves each macro as it was.
configuration_windows_macros() {
  use_debian clang-19 g++-mingw-w64-x86-64-posix libprotozero-dev ocl-icd-opencl-dev
  find_device_headers
  mkdir toolkits
  ln -s /usr/include/{CL,protozero} toolkits/ # without Linux's other headers
  local mingw=(x86_64-w64-mingw32-g++-posix -std=c++20 @"$root/cmake/gcc.flags" -isystem toolkits
    -DTENON_WITH_TOOLKITS "$root/tests/special/macros_test.cpp")
  compile "${mingw[@]}" -fsyntax-only
  compile "${mingw[@]}" -E -dM -DTENON_MACROS_ALONE | sort >before
  compile "${mingw[@]}" -E -dM | sort >after
  [[ -s before ]]
  # MinGW's and NVIDIA's own headers redefine some reserved names, such as __cdecl.
  ! comm -23 before after | grep -vE '^#define (__|TENON_MACROS_ALONE)' || return 1
  echo "$(wc -l <before) macros$left_out"
}

build_for_windows() {
  use_debian g++-mingw-w64-x86-64-posix wine wine64 libprotozero-dev
  mkdir protozero
  ln -s /usr/include/protozero protozero/ # without Linux's other headers
  cmake -S "$root/tests/portability/windows" -B . -DCMAKE_SYSTEM_NAME=Windows \
    -DCMAKE_CXX_COMPILER=x86_64-w64-mingw32-g++-posix -DPROTOZERO_INCLUDE_DIR="$PWD/protozero" \
    -DTENON_WITH_{CUDA,OPENCL,ZLIB,LIBZIP}=OFF
  cmake --build . --target "$1"
}

run_under_wine() {
  start_wine
  wine "$@" | tr -d '\r'
}

start_wine() {
  # Wine names files in the locale's encoding. It needs no .NET or browser here.
  export LC_ALL=C.UTF-8 WINEPREFIX=$root/.deps/portability/wine WINEDEBUG=-all
  export WINEDLLOVERRIDES='mscoree,mshtml='
  export WINEPATH='/usr/lib/gcc/x86_64-w64-mingw32/12-posix;/usr/x86_64-w64-mingw32/lib'
  mkdir -p "$WINEPREFIX"
  flock --close "$work/install.lock" wine wineboot
  mkdir -p "$WINEPREFIX/dosdevices/unc/server/share" # a folder that it shows as \\server\share
}
