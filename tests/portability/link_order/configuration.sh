# shellcheck shell=bash
# A baseline unit and an isolated AVX2 unit, linked by hand in each order, run on the first x86-64
# processors, whatever the compiler left out of line. Without isolation they share no code of
# Tenon's, which is enough for an optimised model.

configuration_link_order() {
  use_debian g++-12 clang-19 qemu-user
  local compiler level
  for compiler in 'g++-12 -fopenmp' clang++-19; do
    for level in -O0 -O2; do
      # shellcheck disable=SC2086
      link_in_each_order '' program $compiler $level
      share_no_code baseline.o wide.o
    done
    # shellcheck disable=SC2086
    link_example_wide_first $compiler -O2
  done
  echo "g++ 12 and clang 19, at -O0 and -O2"
}

all+=(windows_link_order)
configuration_windows_link_order() {
  local tools=x86_64-w64-mingw32-
  use_debian g++-mingw-w64-x86-64-posix wine wine64 qemu-user
  start_wine
  export WINELOADERNOEXEC=1 WINEDLLOVERRIDES+=';winedbg.exe=' # stay on QEMU, and do not debug
  loader=/usr/lib/wine/wine64 link_in_each_order $tools program.exe ${tools}g++-posix -O1 \
    -Wa,-mbig-obj -Wa,-muse-unaligned-vector-move
  echo "MinGW's g++ 12 at -O1"
}

# link_in_each_order PREFIX_OF_BINUTILS PROGRAM COMPILER...
link_in_each_order() {
  local tools=$1 program=$2 objects
  shift 2
  local unit=(-std=c++20 -c "$root/tests/portability/link_order/unit.cpp")
  compile "$@" "${unit[@]}" -DTENON_DISPATCH_AVX2 -o baseline.o
  compile "$@" "${unit[@]}" -DTENON_INSTRUCTION_SET=avx2 -march=x86-64-v3 -o wide.o
  cmake -DOBJECT=wide.o -DOUTPUT=isolated.o -DSUFFIX=avx2 -DOBJDUMP="${tools}objdump" \
    -DOBJCOPY="${tools}objcopy" -P "$root/cmake/isolate.cmake"

  # The last is without isolation, in the order that the docs then ask for.
  for objects in 'isolated.o baseline.o' 'baseline.o isolated.o' 'baseline.o wide.o'; do
    # shellcheck disable=SC2086
    "$@" -Wl,--fatal-warnings $objects -o "$program"
    run_on Opteron_G1 "$program" | tail -n 1 | grep sse2
    run_on max "$program" | tail -n 1 | grep avx2
  done

  # The remaining order must crash, in other libraries' code, or the others have shown nothing.
  "$@" wide.o baseline.o -o "$program"
  ! (ulimit -c 0 && run_on Opteron_G1 "$program") || return 1
}

# The only names of Tenon's in both objects are of the types that pass between them, and the errors'
# functions, which only call the standard library's.
share_no_code() {
  local common
  common=$(nm --just-symbols --extern-only --defined-only "$@" | sort | uniq -d)
  grep -q 5tenon9DataError <<<"$common"
  ! sed -E 's/5tenon(9WorkspaceE|[0-9]+[A-Za-z]*Error|13common_detail)//g' <<<"$common" |
    grep 5tenon || return 1
}

# link_example_wide_first COMPILER...
link_example_wide_first() {
  local example=$root/examples/dispatch
  compile "$@" -std=c++20 -c "$example/classifier.cpp" -DTENON_INSTRUCTION_SET=avx2 \
    -march=x86-64-v3 -o wide.o
  compile "$@" -std=c++20 -DTENON_DISPATCH_AVX2 wide.o "$example"/{main,classifier}.cpp -o example
  run_on Opteron_G1 example | grep sse2
  run_on max example | grep avx2
}

run_on() { qemu-x86_64 -cpu "$1" ${loader:+"$loader"} "./$2"; }
