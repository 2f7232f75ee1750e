#!/usr/bin/env bash
# `./test fuzz [SECONDS] [TARGET...]`: runs the parsers under libFuzzer. See docs/fuzzing.md.

source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"
cd "$root" || exit

folder=$root/build/fuzz

# run_target SECONDS NAME
# The library refuses input within a second and 200 MB. Sanitizers take several times as much.
run_target() {
  local name=$2 log=$folder/logs/$2.log status=0
  mkdir -p "$folder"/{corpus,findings}/"$name" "$folder/logs"
  TREADLE_FUZZ_MODELS=$folder/seeds/models ASAN_OPTIONS=quarantine_size_mb=32 \
    UBSAN_OPTIONS=print_stacktrace=1 "$folder/bin/treadle_fuzz" --target="$name" \
    -max_total_time="$1" -timeout=20 -report_slow_units=5 -malloc_limit_mb=200 -rss_limit_mb=1000 \
    -dict="$folder/seeds/$name.dict" -artifact_prefix="$folder/findings/$name/" \
    "$folder/corpus/$name" "$folder/seeds/$name" >"$log" 2>&1 || status=$?
  if ((status == 0)); then
    echo "$name: $(grep -E '^#[0-9]+\s+DONE' "$log")"
  else
    echo "$name: a finding; the whole log is $log"
    grep -vE '^(#[0-9]+\s|\s+NEW_FUNC|INFO)' "$log" | cut -c1-200 | tail -n 60
  fi
  return "$status"
}

fuzz() {
  local seconds=300 name failed=()
  if [[ ${1-} =~ ^[1-9][0-9]*$ ]]; then
    seconds=$1
    shift
  fi
  install_packages run test fuzz
  have clang++-19 || die "fuzzing needs clang++-19, with its libFuzzer"
  use_environment test
  configure_tests
  build test treadle_static
  configure fuzz
  build fuzz treadle_fuzz
  rm -rf "$folder/seeds"
  PYTHONPATH=$root/tests "$python" -m fuzz.seeds "$folder/seeds"

  local known=()
  mapfile -t known < <(basename -s .dict "$folder"/seeds/*.dict)
  (($# > 0)) || set -- "${known[@]}"
  for name; do
    [[ " ${known[*]} " == *" $name "* ]] || die "there is no target $name, only ${known[*]}"
  done
  for name; do
    run_target "$seconds" "$name" || failed+=("$name")
  done
  ((${#failed[@]} == 0)) || die "findings in:$(printf ' [%s]' "${failed[@]}")"
}

fuzz "$@"
