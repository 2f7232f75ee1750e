#!/usr/bin/env bash
# Stands in for `hf download`. It serves the files under $MOCK_HUB/files, and notes each run in
# $MOCK_HUB/runs. Other files in $MOCK_HUB change what it does:
#   failure      print this to stderr and fail
#   interrupt    act as if Ctrl-C came when the file named here was next
#   stall        note the process ID in that file, and sleep
#   no_listing   keep no listing in the cache, like older versions
set -eu
commit=0123456789abcdef0123456789abcdef01234567

echo "$* update_check_off=$HF_HUB_DISABLE_UPDATE_CHECK token=${HF_TOKEN-}" >>"$MOCK_HUB/runs"
if [[ -e $MOCK_HUB/failure ]]; then
  cat "$MOCK_HUB/failure" >&2
  exit 1
fi
if [[ -e $MOCK_HUB/stall ]]; then
  echo $$ >"$MOCK_HUB/stall"
  exec sleep 60
fi

[[ $1 == download && $3 == --revision && $5 == --cache-dir ]]
revision=$4
repository=$6/models--${2//\//--}
shift 6
mkdir -p "$repository"/{blobs,trees,"snapshots/$commit"} "$(dirname "$repository/refs/$revision")"
[[ $revision == "$commit" ]] || printf %s $commit >"$repository/refs/$revision"

cd "$MOCK_HUB/files"
if [[ ! -e ../no_listing ]]; then
  listing=$(find . -type f -printf '"%P":{"size":%s},')
  echo "{\"format_version\":1,\"files\":{${listing%,}}}" >"$repository/trees/$commit.json"
fi
for file; do
  [[ -f $file ]] || continue
  if [[ -e ../interrupt && $file == "$(<../interrupt)" ]]; then exit 130; fi
  link=$repository/snapshots/$commit/$file
  mkdir -p "${link%/*}"
  cp "$file" "$repository/blobs/${file//\//_}"
  ln -sf "$repository/blobs/${file//\//_}" "$link"
done
echo "$repository/snapshots/$commit"
