# Paths and small helpers for the other scripts.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
# Shared by all of a user's checkouts.
# shellcheck disable=SC2034
cache=${XDG_CACHE_HOME:-${HOME:-$root/build}/.cache}/treadle

say() {
  echo "treadle: $*" >&2
}

die() {
  say "$@"
  exit 1
}

have() {
  command -v "$1" >/dev/null
}

# locked FILE COMMAND...
# Runs a set-up command in a subshell, one at a time for each FILE, leaving stdin and stdout to the
# program that runs afterwards.
locked() (
  mkdir -p "$(dirname "$1")"
  exec 9>"$1" </dev/null >&2
  shift
  if ! flock --nonblock 9; then
    say "waiting for another set-up to finish"
    flock 9
  fi
  "$@" 9>&-
)

# once STAMP INPUTS COMMAND...
# Runs the command unless it has succeeded before with the same INPUTS, which is any text.
once() {
  local stamp=$1 inputs=$2
  shift 2
  [[ -f $stamp && $(<"$stamp") == "$inputs" ]] && return
  rm -f "$stamp"
  "$@"
  echo "$inputs" >"$stamp"
}
