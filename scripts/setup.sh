# Source this in bash to install what is missing and build. Everything here writes to stderr alone,
# leaves stdin unread, and is safe to run twice at once.

set -euo pipefail
shopt -s inherit_errexit

source "$(dirname "${BASH_SOURCE[0]}")/python.sh"

# configure_in NAME PRESET [CMAKE_OPTION...]
# Configures build/NAME, and starts afresh if the checkout has moved or its tools have changed.
configure_in() {
  local folder=$root/build/$1
  shift
  locked "$folder.lock" once "$folder/configure.stamp" \
    "$root $provider $* $(cksum <"$root/CMakePresets.json")" \
    cmake --fresh --log-level=WARNING -S "$root" -B "$folder" --preset "$@"
}

# configure PRESET [CMAKE_OPTION...]
configure() {
  configure_in "$1" "$@"
}

# build NAME [TARGET...]
build() {
  locked "$root/build/$1.lock" cmake --build "$root/build/$1" ${2:+--target} "${@:2}"
}

configure_tests() {
  configure test -DTREADLE_BUILD_PYTHON=ON -DPython_EXECUTABLE="$python"
}

# prepare_tests [TARGET...]
# Builds the targets, or everything. Afterwards "$python" can import treadle, and $TREADLE_PROGRAM
# is the program.
prepare_tests() {
  install_packages run test
  use_environment test
  configure_tests
  build test "$@"
  export PYTHONPATH=$root/build/test/python TREADLE_PROGRAM=$root/build/test/bin/treadle
}

# The same without the C++ tests, and with PyTorch and the other peers in "$python".
prepare_peers() {
  prepare_tests treadle_cli treadle_python fashion_mnist_example
  use_peer_environment
}
