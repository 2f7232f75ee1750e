#!/bin/sh
# keep_report.sh FILE COMPILER ARGUMENT...
# Saves a compiler's messages, which tell each kernel's registers and spills, and shows them only if
# they hold an error or a warning.

report=$1
shift
"$@" 2>"$report"
status=$?
if [ $status != 0 ] || grep -q warning "$report"; then
  grep -v -e '^ptxas info' -e 'bytes stack frame' -e ' remark: ' "$report" >&2
fi
exit $status
