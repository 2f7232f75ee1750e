#!/usr/bin/env bash
# `./test lint [FILE...]`: formatters, linters and the type checker.

source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"
cd "$root" || exit

# Every file that Git tracks or would track.
project_files() {
  git ls-files -z --cached --others --exclude-standard | tr '\0' '\n' |
    grep -vxF -e "$(git ls-files --deleted)"
}

language_of() {
  case $1 in
    *.c | *.cpp | *.h | *.cu | *.cuh) echo cpp ;;
    *.py | *.pyi) echo python ;;
    *.sh | run | */run | test) echo shell ;;
  esac
}

# for_tidy FILE...
# With TREADLE_TIDY_SINCE, prints only the files that differ from that commit's, if the history has
# it and the checks were the same then.
for_tidy() {
  local since=${TREADLE_TIDY_SINCE-}
  if [[ -z $since ]] || ! git diff --quiet "$since" -- .clang-tidy 2>/dev/null; then
    printf '%s\n' "$@"
    return
  fi
  git diff --name-only "$since" -- "$@"
  git ls-files --others -- "$@"
}

# check NAME COMMAND...
# Notes a failure in the caller's `failed` and goes on, so that one run shows every finding.
check() {
  echo "== $1"
  "${@:2}" || failed+=("$1")
}

lint() {
  install_packages run test lint
  use_environment lint
  local file files=("$@") cpp_files=() python_files=() shell_files=() failed=()
  (($# > 0)) || mapfile -t files < <(project_files)
  ((${#files[@]} > 0)) || die "Git lists no files here; name the files to check"
  for file in "${files[@]}"; do
    [[ -f $file ]] || die "$file: no such file in $root"
    case $(language_of "$file") in
      cpp) cpp_files+=("$file") ;;
      python) python_files+=("$file") ;;
      shell) shell_files+=("$file") ;;
    esac
  done

  if ((${#shell_files[@]} > 0)); then
    check shellcheck shellcheck "${shell_files[@]}"
  fi
  if ((${#python_files[@]} > 0)); then
    check "ruff format" ruff format --diff --quiet "${python_files[@]}"
    check "ruff check" ruff check --quiet "${python_files[@]}"
    check mypy mypy
  fi
  if ((${#cpp_files[@]} > 0)); then
    check clang-format clang-format-19 --dry-run --Werror "${cpp_files[@]}"
    mapfile -t cpp_files < <(for_tidy "${cpp_files[@]}")
  fi
  if ((${#cpp_files[@]} > 0)); then
    say "clang-tidy reads the GPUs' code as the emulator does, without what only nvcc or hipcc see"
    configure_tests
    # Regenerating picks up new source files.
    build test build.ninja
    check clang-tidy "$python" scripts/tidy.py --build build/test --passes "$cache/tidy" \
      "${cpp_files[@]}"
  fi
  ((${#failed[@]} == 0)) || die "lint failed:$(printf ' [%s]' "${failed[@]}")"
}

lint "$@"
