#!/usr/bin/env bash
# Runs Warpbox's examples, tests and benchmarks on a GPU. Faulty kernels run only through the guard,
# and those that loop end by themselves within seconds.
#
#   run.sh                  everything
#   run.sh examples
#   run.sh tests [FILTER]   some of them need NVRTC and ptxas; see `warpbox doctor`
#   run.sh bench [NAME...]
#   run.sh race [NAME...]   the workloads against hand-scheduled CUDA
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
device=${WARPBOX_TEST_DEVICE:-cuda:0}

examples() {
    "$here/warpbox" doctor
    mkdir -p "$here/out"
    for name in saxpy overrun image-pipeline; do
        "$here/warpbox" run --device "$device" --dir "$here/out::." "$here/guests/$name.wasm"
    done
}

tests() {
    CUDA_DEVICE_MAX_CONNECTIONS=24 WARPBOX_TEST_BUNDLE=$here WARPBOX_TEST_DEVICE=$device \
        "$here/warpbox-tests" --test-threads 4 "$@"
}

bench() {
    "$here/warpbox-bench" --corpus "$here/data/corpus" --guest "$here/guests/bench-guest.wasm" "$@"
}

race() {
    "$here/warpbox-race" --guest "$here/guests/workloads.wasm" "$@"
}

case ${1:-all} in
    all) examples; tests; bench; race ;;
    examples) examples ;;
    tests) tests "${@:2}" ;;
    bench) bench "${@:2}" ;;
    race) race "${@:2}" ;;
    *) echo "usage: run.sh [examples | tests [FILTER] | bench [NAME...] | race [NAME...]]" >&2; exit 2 ;;
esac
