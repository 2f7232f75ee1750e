# Builds the GPUs' libraries for tests and benchmarks, in build/gpu.

source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"

# Prints cuda, hip or nothing.
installed_gpu() {
  if nvidia-smi --list-gpus 2>/dev/null | grep '^GPU' >/dev/null; then
    echo cuda
  elif grep -qs 'gfx_target_version [1-9]' /sys/class/kfd/kfd/topology/nodes/*/properties; then
    echo hip
  fi
}

# Where CMake looks.
have_nvcc() {
  have nvcc || [[ -x ${CUDAToolkit_ROOT:-${CUDA_PATH:-/usr/local/cuda}}/bin/nvcc ]]
}

have_hipcc() {
  have hipcc || [[ -x ${ROCM_PATH:-/opt/rocm}/bin/hipcc ]]
}

# build_gpu_libraries cuda|hip|both ARCHITECTURES [TARGET...]
build_gpu_libraries() {
  configure gpu -DTREADLE_GPU="$1" -DTREADLE_GPU_ARCHITECTURES="${TREADLE_GPU_ARCHITECTURES:-$2}"
  build gpu treadle_gpu_libraries "${@:3}"
}

# use_installed_gpu [TARGET...]
# Afterwards the programs of build/test can use this machine's GPU, which is $TREADLE_TEST_DEVICE.
use_installed_gpu() {
  TREADLE_TEST_DEVICE=$(installed_gpu)
  [[ -n $TREADLE_TEST_DEVICE ]] || die "this needs a GPU, and finds neither NVIDIA's nor AMD's"
  [[ $TREADLE_TEST_DEVICE == hip ]] || use_cuda_toolkit
  build_gpu_libraries "$TREADLE_TEST_DEVICE" "" "$@"
  export TREADLE_TEST_DEVICE TREADLE_BACKEND_PATH=$root/build/gpu/lib
}

# install_cuda FOLDER
# The wheels lack the names that a linker looks for.
install_cuda() {
  local library toolkit=$1/nvidia/cu13
  say "installing the CUDA toolkit in $1"
  rm -rf "$1"
  pip_install "${python%/bin/python}" "$root/requirements/cuda.txt" --target "$1"
  ln -s lib "$toolkit/lib64"
  for library in cublasLt cudart nvrtc; do
    ln -sf "lib$library.so.13" "$toolkit/lib/lib$library.so"
  done
}

# Lets CMake find an nvcc: the machine's, or else NVIDIA's wheels, since Debian's is too old.
use_cuda_toolkit() {
  have_nvcc && return
  locked "$cache/cuda.lock" once "$cache/cuda/cuda.stamp" "$(<"$root/requirements/cuda.txt")" \
    install_cuda "$cache/cuda"
  export CUDAToolkit_ROOT=$cache/cuda/nvidia/cu13
}

# build_with_toolkits ARCHITECTURES [TARGET...]
# Installs the toolkits that are missing, and builds both backends, or only CUDA's if it must.
build_with_toolkits() {
  local backends=both
  use_cuda_toolkit
  have_hipcc || install_packages hip
  if ! have_hipcc; then
    [[ ${CI-} != true ]] || die "compiling the kernels needs hipcc, from Debian or ROCm"
    say "NOT CHECKED: the HIP backend, which needs hipcc, from Debian or ROCm"
    backends=cuda
  fi
  build_gpu_libraries $backends "$@"
}

# create_python VERSION FOLDER
create_python() {
  find_conda >/dev/null || die "Python $1 comes from conda-forge: put micromamba or conda on PATH"
  say "installing Python $1 in $2"
  rm -rf "$2"
  conda_forge create "$2" pip "python=$1"
}

# update_python VERSION FOLDER
update_python() {
  once "$2/python.stamp" "$1" create_python "$1" "$2"
  install_requirements "$2" test
}

# pack FOLDER [PYTHON_VERSION]
pack() {
  [[ $# == [12] && ${2:-3.11} == 3.[0-9]* ]] || die "usage: ./test gpu pack FOLDER [3.12]"
  install_packages run test
  use_environment test
  local target=$python backend=${TREADLE_GPU:-cuda}
  [[ $backend == hip ]] || use_cuda_toolkit
  if (($# == 2)); then
    locked "$cache/python-$2.lock" update_python "$2" "$cache/python-$2"
    target=$cache/python-$2/bin/python
  fi
  configure pack -DPython_EXECUTABLE="$target" -DTREADLE_GPU="$backend" \
    -DTREADLE_GPU_ARCHITECTURES="${TREADLE_GPU_ARCHITECTURES-}"
  build pack gpu_tests treadle_cli treadle_python warprnnt
  "$target" "$root/scripts/pack.py" "$root/build/pack" "$1"
}
