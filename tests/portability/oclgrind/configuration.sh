# The tests of devices, bulk workloads, ops and layers on Oclgrind, which simulates a small GPU and
# reports races, accesses outside a buffer, and barriers that not all threads reach. The programs
# stay in build/oclgrind.

# The only cases that are left out, since an interpreter takes too long over them.
readonly too_large_for_oclgrind=(
  '~systems of any size*'             # products of 150 x 150 matrices
  '~*exact across the kernel*'        # 36 convolutions, with up to 270 channels
  '~each method for floats is exact*' # images as large as 330 x 64
  '~the image models take Symbols'    # three whole networks, each twice
  '~VGG is PyTorch*'                  # two whole networks, with their gradients
)

configuration_oclgrind() {
  use_debian clang-19 ocl-icd-opencl-dev oclgrind
  local programs=$root/build/oclgrind/tests passed=0 skips=0
  cmake -S "$root" --preset clang -B "$root/build/oclgrind" -DCMAKE_CXX_FLAGS_RELEASE=-O0 \
    -DTENON_BUILD_EXAMPLES=OFF
  cmake --build "$root/build/oclgrind" --parallel "${JOBS:-$(nproc)}" \
    --target {device,device_driver,bulk,ops,nn,passes}_tests
  compile clang++-19 -std=c++20 -shared -fPIC -o turns.so \
    "$root/tests/portability/oclgrind/one_call_at_a_time.cpp"

  export TENON_TEST_DEVICE=opencl TENON_TEST_LENGTH=2 TENON_CACHE_DIR=
  simulate 256 device/device_tests '[opencl]'
  simulate 64 device/drivers/device_driver_tests '[opencl]'
  simulate 64 bulk/bulk_tests '[opencl]'
  simulate 16 ops_tests '~[cpu]~[generic]~[nvrtc]~[cuda]'
  simulate 16 nn_tests '~[cpu]'
  simulate 16 passes_tests 'random graphs match the unfused reference'
  echo "$passed test cases passed and $skips skipped on $(oclgrind --version | grep -m 1 Oclgrind)"
}

# simulate THREADS PROGRAM FILTER: with work-groups of at most that size. Kernels are not optimised,
# since Oclgrind lacks some of the instructions that LLVM would then give it.
simulate() {
  oclgrind --data-races --log "$PWD/findings.log" --max-errors 10 --num-threads 1 \
    --max-wgsize "$1" --compute-units 2 --global-mem-size $((64 << 20)) --local-mem-size 32768 \
    --build-options -cl-opt-disable sh -c 'LD_PRELOAD=$0:$LD_PRELOAD exec "$@"' "$PWD/turns.so" \
    "$programs/$2" "$3" "${too_large_for_oclgrind[@]}" | tee results.log
  cat findings.log
  [[ ! -s findings.log ]] # its findings do not change its exit status
  ! grep -E 'no OpenCL device|OpenCL was not found' results.log || return 1
  local count
  count=$(grep -oP '^All tests passed .* in \K\d+|^test cases:.* \K\d+(?= passed)' results.log)
  passed=$((passed + count))
  count=$(grep -oP '^test cases:.* \K\d+(?= skipped)' results.log || echo 0)
  skips=$((skips + count))
}
