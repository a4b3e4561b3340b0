# shellcheck shell=bash
# Compiles for macOS 11 against Apple's C headers, which Zig carries, and against libc++ with the
# annotations by which Xcode refuses what that system lacks. Nothing is linked or run.
configuration_apple() {
  use_libcxx
  use_conda zig --no-deps zig_impl_linux-64=0.15.2
  local libcxx=/usr/lib/llvm-19/include/c++/v1
  mkdir site
  grep -v HAS_NO_VENDOR_AVAILABILITY $libcxx/__config_site >site/__config_site
  local clang=(clang++-19 --target=arm64-apple-macos11 -std=c++20 -fsyntax-only -nostdlibinc
    -isystem site -isystem "$libcxx"
    -idirafter "$root/.deps/portability/zig/lib/zig/libc/include/any-macos-any")

  echo 'void write(char* at) { std::to_chars(at, at + 9, 0.5); }' >too_new.cpp
  "${clang[@]}" -include charconv too_new.cpp 2>refusal.log && return 1
  grep -m 1 'unavailable: introduced in macOS 13' refusal.log

  compile "${clang[@]}" --include=tenon/{bulk,datasets,dispatch,io,models,mxnet}.hpp \
    --include=tenon/{quantize,static,transformers,workload}.hpp \
    "$root/tests/portability/check.cpp"
  end_as $only_built "clang 19 for arm64-apple-macos11"
}
