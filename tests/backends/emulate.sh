#!/usr/bin/env bash
# Runs the kernel tests under qemu, on CPUs that this machine may not be: old x86-64 ones, and Arm
# with and without the dot-product instructions. Needs a built build/test.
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
    */neon_dot.cpp) flags+=(-march=armv8.2-a+dotprod) ;;
    tests/* | /*) flags=(-O0) ;;
  esac
  ccache aarch64-linux-gnu-g++ -std=c++20 -ffp-contract=off -DNDEBUG -DFMT_HEADER_ONLY \
    "${flags[@]}" -Iinclude -Isrc -Itests -I"$gtest/googletest" -I"$gtest/googlemock" \
    -c "$1" -o "$out/${1//\//_}.o"
}
export -f compile
export out gtest
rm -f "$out"/*.o
{
  find src/core src/backends src/ops src/nn/kv_cache.cpp tests/backends -name '*.cpp' |
    grep -v -e emulated -e process -e write_file
  echo "$gtest"/googletest/src/gtest{-all,_main}.cc "$gtest/googlemock/src/gmock-all.cc"
} | xargs -n 1 -P "$(nproc)" bash -c 'compile "$@"' compile
aarch64-linux-gnu-g++ "$out"/*.o -o "$out/backends_tests"

for cpu in neoverse-n1 cortex-a53; do
  echo "Kernels on an emulated $cpu"
  qemu-aarch64 -L /usr/aarch64-linux-gnu -cpu "$cpu" "$out/backends_tests" --gtest_brief=1
done
