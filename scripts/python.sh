# The private Python environments. They live in the user's cache folder, for all checkouts to share.

source "$(dirname "${BASH_SOURCE[0]}")/packages.sh"

# pip_install ENVIRONMENT FILE [OPTION...]
pip_install() {
  PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore \
    "$1/bin/python" -I -m pip install --quiet --requirement "${@:2}"
}

# install_requirements ENVIRONMENT NAME
# Installs requirements/NAME.txt, which may include its neighbours.
install_requirements() {
  once "$1/$2.stamp" "$(cat "$root"/requirements/*.txt)" \
    pip_install "$1" "$root/requirements/$2.txt"
}

# create_environment INTERPRETER FOLDER
create_environment() {
  say "installing Python packages in $2"
  "$1" -m venv --clear "$2"
}

# update_environment CREATOR INTERPRETER FOLDER NAME
update_environment() {
  once "$3/python.stamp" "$("$2" -c 'import sys; print(sys.version_info[:2], sys.base_prefix)')" \
    "$1" "$2" "$3"
  install_requirements "$3" "$4"
}

# use_environment NAME
# Installs requirements/NAME.txt, sets `python`, and puts the environment's programs on PATH.
use_environment() {
  local folder=$cache/python-$provider interpreter=python3
  # The one whose headers python3-dev holds, whichever comes first on PATH.
  [[ $provider != apt ]] || interpreter=/usr/bin/python3
  locked "$folder.lock" update_environment create_environment "$interpreter" "$folder" "$1"
  python=$folder/bin/python
  export PATH=$folder/bin:$PATH
}

# conda-forge has a PyTorch without the gigabytes of GPU libraries that PyPI's depends on.
create_peer_environment() {
  if find_conda >/dev/null; then
    say "installing PyTorch and the other peers in $2"
    rm -rf "$2"
    conda_forge create "$2" pip pytorch-cpu \
      "python=$("$1" -c 'import sysconfig; print(sysconfig.get_python_version())')"
  else
    create_environment "$@"
  fi
}

# Switches `python` to an environment with PyTorch and the other peers. It has the same version of
# Python as the current one, so that one build of the extension serves both.
use_peer_environment() {
  local folder=$cache/peers-$provider
  locked "$folder.lock" update_environment create_peer_environment "$python" "$folder" peers
  python=$folder/bin/python
}

# The same with PyPI's torchaudio, since conda-forge's has no transducer loss. It needs PyPI's
# PyTorch, which takes gigabytes.
use_torchaudio_environment() {
  local folder=$cache/torchaudio-$provider
  locked "$folder.lock" update_environment create_environment "$python" "$folder" torchaudio
  python=$folder/bin/python
}

# The same with Ray, and without PyTorch.
use_ray_environment() {
  local folder=$cache/ray-$provider
  locked "$folder.lock" update_environment create_environment "$python" "$folder" ray
  python=$folder/bin/python
}
