#!/usr/bin/env bash
# Runs the kernel tests under qemu, on CPUs that this machine may not be: old x86-64 ones, and Arm
# with and without the dot-product and matrix instructions. Needs a built build/test.
set -euo pipefail
cd "$(dirname "$0")/../.."

if [[ $(uname -m) == x86_64 ]]; then
  for cpu in qemu64 Nehalem; do
    echo "Kernels on an emulated $cpu"
    qemu-x86_64 -cpu "$cpu" build/test/bin/backends_tests --gtest_brief=1 \
      --gtest_filter='-Emulated*'
  done
fi

# The kernels need only the headers of Highway and fmt, so the machine's own packages serve.
out=build/aarch64
gtest=/usr/src/googletest
mkdir -p "$out"
compile() {
  local flags=(-O2)
  case $1 in
    */neon_dot.cpp) flags+=(-march=armv8.2-a+dotprod -fno-schedule-insns) ;;
    */neon_i8mm.cpp) flags+=(-march=armv8.2-a+dotprod+i8mm -fno-schedule-insns) ;;
    */gpu/library.cpp) flags+=(-DTREADLE_VERSION='"aarch64"') ;;
    */kernel_folder_test.cpp) flags=(-O0 -DTREADLE_SOURCE_DIR='"."') ;;
    */product_check.cpp | */program_reference.cpp) flags=(-O1) ;;
    src/compiler/* | src/autograd/* | src/ops/* | tests/* | /*) flags=(-O0) ;;
  esac
  ccache aarch64-linux-gnu-g++ -std=c++20 -ffp-contract=off -DNDEBUG -DFMT_HEADER_ONLY \
    -DTREADLE_BUILDS_NEON_I8MM "${flags[@]}" -Iinclude -Isrc -Itests \
    -I"$gtest/googletest" -I"$gtest/googlemock" -c "$1" -o "$out/${1//\//_}.o"
}
export -f compile
export out gtest
rm -f "$out"/*.o
{
  find src/{core,backends,compiler,autograd,ops} src/nn/kv_cache.cpp tests/backends -name '*.cpp' |
    grep -v -e emulated -e process
  echo build/test/src/backends/embedded_headers.cpp
  echo "$gtest"/googletest/src/gtest{-all,_main}.cc "$gtest/googlemock/src/gmock-all.cc"
} | xargs -n 1 -P "$(nproc)" bash -c 'compile "$@"' compile
aarch64-linux-gnu-g++ "$out"/*.o -o "$out/backends_tests"

# Each CPU runs the tests of its best instruction set, which shows that it is detected.
run_on_arm() {
  local cpu=$1 isa=$2 filter=$3
  local tests=(qemu-aarch64 -L /usr/aarch64-linux-gnu -cpu "$cpu" "$out/backends_tests")
  echo "Kernels on an emulated $cpu, with $isa"
  if [[ $("${tests[@]}" --gtest_list_tests | grep -m 1 GetParam) != *"/$isa "* ]]; then
    echo "$isa is not the first choice there" >&2
    return 1
  fi
  "${tests[@]}" --gtest_brief=1 --gtest_filter="$filter"
}
run_on_arm max neon_i8mm '*Linear.*/neon_i8mm'
run_on_arm neoverse-n1 neon_dot '*/neon_dot-Programs.*'  # which are the same on every Arm CPU
run_on_arm cortex-a53 portable '*'
