# `go test -exec` starts each test binary through this. The binary fills the log only once its tests have run, so one
# that prints verdicts and exits before them is not noted as finished.
log=$(mktemp "$LOOPD_RUNNER/log.XXXXXX") || exit
binary=$1
shift
"$binary" "-test.testlogfile=$log" "$@"
code=$?
[ -s "$log" ] && pwd -P >>"$LOOPD_RUNNER/finished"
rm -f "$log"
exit $code
