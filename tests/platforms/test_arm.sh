#!/bin/sh
# Runs the recogniser's tests on ARM, and compares `songbox label` there with this computer's.
set -eu
cd "$(dirname "$0")/../.."
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT

# torch is not installed on ARM, so this computer trains the tests' model.
export SONGBOX_TEST_MODELS="${SONGBOX_TEST_MODELS:-${PLATFORMS:-build/platforms}/arm/models}"
mkdir -p "$SONGBOX_TEST_MODELS"
"$PYTHON" -m pytest --setup-only --quiet tests/recogniser >"$work/log" || { cat "$work/log"; exit 1; }
tests/platforms/arm.sh -m pytest tests/recogniser -k "not torch"

real=${SONGBOX_DATA:-../shared}/song/gy6or6/test-other-day
"$PYTHON" -m songbox.demo.synth "$work/synthetic"

# compare MODEL RECORDINGS
compare() {
    out=$(mktemp -d -p "$work")
    "$PYTHON" -m songbox label "$1" "$2" --out "$out/host" --provider cpu
    tests/platforms/arm.sh -m songbox label "$1" "$2" --out "$out/arm"
    # The fourth column, the confidence, can be rounded the other way.
    for side in host arm; do cut -d, -f1-3 "$out/$side"/*.csv >"$out/$side.txt"; done
    diff "$out/host.txt" "$out/arm.txt"
    count=$(grep -c '^[0-9]' "$out/arm.txt")
    echo "ARM gives the same onset, offset and label for all $count syllables in $2."
}

compare daemon/songbox/demo/finch.songbox "$work/synthetic"
if [ -d "$real" ]; then
    model=$SONGBOX_TEST_MODELS/gy6or6.songbox
    [ -f "$model" ] || "$PYTHON" -m songbox train "$real/../train-2min" --out "$model"
    compare "$model" "$real"
else
    echo "Real song was not compared, because there is no $real."
fi
