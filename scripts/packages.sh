# Installs compilers, libraries and programs, from one of three providers:
#   apt     Debian's packages
#   conda   environment.yml, in a private environment
#   system  nothing is installed; the user has seen to it

source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

# Prints the Debian packages of each group given.
debian_packages() {
  local group
  for group; do
    case $group in
      run)
        echo ca-certificates ccache cmake ffmpeg g++ ninja-build patchelf pkgconf
        echo python3-dev python3-venv
        debian_packages libraries
        if [[ $(uname -m) == x86_64 ]]; then echo libxbyak-dev; fi
        ;;
      libraries)
        echo libcli11-dev libfmt-dev libhwy-dev libmpg123-dev libonig-dev libsentencepiece-dev
        echo libsndfile1-dev libsoxr-dev libutf8proc-dev nlohmann-json3-dev zlib1g-dev
        echo libboost-dev libjpeg62-turbo-dev libopenblas-dev libpng-dev
        ;;
      test)
        echo dataset-fashion-mnist libboost-context-dev libgmock-dev libgtest-dev libsimde-dev
        echo curl libopenmpi-dev openmpi-bin
        ;;
      hip) echo hipcc libamdhip64-dev ;;
      lint) echo clang-format-19 clang-tidy-19 git shellcheck ;;
      emulate) echo g++-aarch64-linux-gnu mmdebstrap qemu-user ;;
      clang) echo clang-19 ;;
      fuzz) echo clang-19 libclang-rt-19-dev ;;
    esac
  done | tr ' ' '\n'
}

missing_debian_packages() {
  local installed=""
  if have dpkg-query; then
    installed=$(dpkg-query --show --showformat '${db:Status-Status} ${Package}\n' |
      sed -n 's/^installed //p')
  fi
  debian_packages "$@" | grep -vxF -e "$installed" || true
}

# sudo asks for a password on the terminal, not on stdin.
can_use_apt() {
  have apt-get || return 1
  [[ $(id -u) == 0 ]] && return
  have sudo && { sudo -n true 2>/dev/null || sudo -v -p "Password for %p, to install packages: "; }
}

install_with_apt() {
  local missing apt=(env DEBIAN_FRONTEND=noninteractive apt-get -q -o DPkg::Lock::Timeout=600)
  mapfile -t missing < <(missing_debian_packages "$@")
  ((${#missing[@]} > 0)) || return 0
  [[ $(id -u) == 0 ]] || apt=(sudo "${apt[@]}")
  say "installing ${missing[*]}"
  "${apt[@]}" update || say "some package lists are out of date; trying anyway"
  "${apt[@]}" install -y --no-install-recommends "${missing[@]}" ||
    die "apt failed. TREADLE_PACKAGES=conda uses conda-forge instead; see docs/install.md"
}

find_conda() {
  type -P micromamba || type -P "${MAMBA_EXE:-mamba}" || type -P "${CONDA_EXE:-conda}"
}

# conda_forge create|install PREFIX PACKAGE...
conda_forge() {
  "$(find_conda)" "$1" --yes --quiet --override-channels --channel conda-forge --prefix "${@:2}"
}

create_toolchain() {
  local packages
  mapfile -t packages < <(sed -n '/^dependencies:/,$s/^ *- //p' "$root/environment.yml")
  say "installing environment.yml in $1"
  rm -rf "$1"
  conda_forge create "$1" "${packages[@]}"
}

# install_with_conda PREFIX GROUP...
install_with_conda() {
  local prefix=$1 lint=(clang-format-19 clang-tools=19 git shellcheck)
  once "$prefix/environment.stamp" "$(<"$root/environment.yml")" create_toolchain "$prefix"
  if [[ " ${*:2} " == *" lint "* ]]; then
    once "$prefix/lint.stamp" "${lint[*]}" conda_forge install "$prefix" "${lint[@]}"
  fi
  if [[ " ${*:2} " == *" mkl "* ]]; then
    once "$prefix/mkl.stamp" mkl-devel conda_forge install "$prefix" mkl-devel
  fi
}

# use_conda GROUP...
use_conda() {
  local toolchain=$cache/toolchain
  find_conda >/dev/null || die "conda-forge's packages need micromamba, mamba or conda on PATH"
  locked "$toolchain.lock" install_with_conda "$toolchain" "$@"
  export PATH=$toolchain/bin:$PATH CC=$toolchain/bin/cc CXX=$toolchain/bin/c++
  export CMAKE_PREFIX_PATH=$toolchain LDFLAGS=-Wl,-rpath,$toolchain/lib
}

choose_provider() {
  local missing
  missing=$(missing_debian_packages "$@" | tr '\n' ' ')
  if [[ -z $missing ]] || can_use_apt </dev/null; then
    echo apt
  elif find_conda >/dev/null; then
    echo conda
  else
    say "these packages are missing, by their Debian names: $missing"
    say "Have them installed, or install micromamba or conda, and run this again."
    die "If you have their equivalents from elsewhere, set TREADLE_PACKAGES=system."
  fi
}

# install_packages GROUP...
# Sets `provider`, and the variables that let CMake find its packages. A checkout stays with conda
# or the system once it has used them, so that its builds remain valid.
install_packages() {
  local record=$root/build/provider
  provider=${TREADLE_PACKAGES:-$(cat "$record" 2>/dev/null || true)}
  [[ -n $provider ]] || provider=$(choose_provider "$@")
  case $provider in
    apt) locked "$cache/apt.lock" install_with_apt "$@" ;;
    conda) use_conda "$@" ;;
    system) ;;
    *) die "TREADLE_PACKAGES must be apt, conda or system, not \"$provider\"" ;;
  esac
  mkdir -p "$root/build"
  if [[ $provider == apt ]]; then rm -f "$record"; else echo "$provider" >"$record"; fi
}
