#!/usr/bin/env bash
# `./test platforms [NAME...]`: other CPUs, compilers and libraries. See docs/platforms.md.

source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"
cd "$root" || exit

# Like the preset `test`, but in build/NAME.
# configure_variant NAME CMAKE_OPTION...
configure_variant() {
  configure_in "$1" test -DTREADLE_BUILD_MPI=OFF "${@:2}"
}

# check_program COMMAND...
# The command stands for the program. Each task must give what the usual build gives.
check_program() {
  prepare_tests treadle_cli treadle_python
  local wrapper=$root/build/test/other-treadle
  printf '#!/usr/bin/env bash\nexec %s "$@"\n' "${*@Q}" >"$wrapper"
  chmod +x "$wrapper"
  TREADLE_PROGRAM=$wrapper "$python" -m pytest -q tests/python/test_any_platform.py
}

test_old_x86() {
  [[ $(uname -m) == x86_64 ]] || return 0
  install_packages emulate
  prepare_tests backends_tests
  local cpu
  for cpu in qemu64 Nehalem; do
    say "the kernels on an emulated $cpu"
    qemu-x86_64 -cpu $cpu build/test/bin/backends_tests --gtest_brief=1 --gtest_filter='-Emulated*'
  done
}

# create_sysroot FOLDER PACKAGE...
# The packages are only unpacked, so no Arm code runs, and nothing on this machine changes.
create_sysroot() {
  local link names="${*:2}"
  rm -rf "$1"
  mmdebstrap --quiet --variant=extract --architectures=arm64 --include="${names// /,}" \
    bookworm "$1"
  while IFS= read -r -d '' link; do
    ln -sfnr "$1$(readlink "$link")" "$link"
  done < <(find "$1" -lname '/*' -print0)
}

# run_on_arm CPU INSTRUCTION_SET FILTER
# A CPU runs the tests of its best instruction set, which shows that it is detected.
run_on_arm() {
  local tests=(qemu-aarch64 -L "$sysroot" -cpu "$1" build/aarch64/bin/backends_tests)
  say "the kernels on an emulated $1, with $2"
  [[ $("${tests[@]}" --gtest_list_tests | grep -m 1 GetParam) == *"/$2 "* ]] ||
    die "$2 is not the first choice there"
  "${tests[@]}" --gtest_brief=1 --gtest_filter="$3"
}

test_aarch64() {
  local sysroot=$cache/sysroot-arm64 packages
  install_packages run emulate
  mapfile -t packages < <(debian_packages libraries && echo libc6-dev libgmock-dev libsimde-dev)
  locked "$sysroot.lock" once "$sysroot.stamp" "${packages[*]}" \
    create_sysroot "$sysroot" "${packages[@]}"
  configure_variant aarch64 --toolchain cmake/aarch64-linux-gnu.cmake -DCMAKE_SYSROOT="$sysroot"
  build aarch64 treadle_cli treadle_shared backends_tests
  run_on_arm max neon_i8mm '*Linear.*/neon_i8mm'
  run_on_arm neoverse-n1 neon_dot '*/neon_dot-Programs.*' # which are the same on every Arm CPU
  run_on_arm cortex-a53 portable '*'
  check_program qemu-aarch64 -L "$sysroot" -cpu max "$root/build/aarch64/bin/treadle"
}

test_clang() {
  install_packages run test clang
  configure_variant clang -DCMAKE_C_COMPILER=clang-19 -DCMAKE_CXX_COMPILER=clang++-19
  build clang
  ctest --test-dir build/clang --output-on-failure
  check_program "$root/build/clang/bin/treadle"
}

# It needs no root. The checkout stays with the provider that it had.
test_conda() {
  (
    provider=conda
    use_conda run test mkl
    configure_variant conda -DBLA_VENDOR=Intel10_64_dyn
    build conda
    ctest --test-dir build/conda --output-on-failure
    LD_DEBUG=files build/conda/bin/ops_tests --gtest_filter='Linalg.*' 2>&1 |
      grep 'calling init: .*libmkl_rt' || die "the factorizations didn't load MKL"
  )
  check_program "$root/build/conda/bin/treadle"
}

platforms=(old_x86 aarch64 clang conda)
(($# > 0)) || set -- "${platforms[@]}"
for name; do
  [[ " ${platforms[*]} " == *" $name "* ]] || die "the platforms are ${platforms[*]}, not $name"
done
for name; do "test_$name"; done
