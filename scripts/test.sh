#!/usr/bin/env bash
# Installs what the tests need, builds and runs them.
#
#   scripts/test.sh [STAGE...] [-- PYTEST_ARGS...]
#
# The stages are unit, program, packages, asan, tsan and fuzz; with none named, the first two run.
# A test that has passed with the same inputs is skipped, unless PESTLE_RERUN=1 or pytest is given arguments.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$(readlink -f "$0")")/common.sh"

stages=()
while (($#)) && [[ $1 != -- ]]; do
  [[ $1 =~ ^(unit|program|packages|asan|tsan|fuzz)$ ]] ||
    die "usage: test.sh [unit|program|packages|asan|tsan|fuzz]... [-- PYTEST_ARGS...]"
  stages+=("$1")
  shift
done
((${#stages[@]})) || stages=(unit program)
pytest_args=("${@:2}")
((${#pytest_args[@]} == 0)) || export PESTLE_RERUN=1
export PESTLE_PASSES=$tool_cache/passes PESTLE_STARTED=${EPOCHREALTIME/,/.}

# Older sanitizer runtimes cannot start under the 32 bits of address randomisation that newer kernels use.
fixed_addresses=()
if setarch -R true 2>/dev/null; then fixed_addresses=(setarch -R); fi
# A sanitizer's usual status, 1, would pass for an error that a test expects.
export ASAN_OPTIONS=exitcode=99 UBSAN_OPTIONS=exitcode=99:print_stacktrace=1 TSAN_OPTIONS=halt_on_error=1

# run_ctest PRESET
run_ctest() {
  "${fixed_addresses[@]}" ctest --preset "$1" --parallel "$(build_jobs)" --no-tests=error
}

# run_pytest PRESET [PYTEST_ARG...]
run_pytest() {
  local venv
  venv=$(test_environment)
  # Many tests mostly wait, for a server or a launcher, so there is one worker more than there are cores.
  PESTLE_BIN=$root/build/$1/bin/pestle "${fixed_addresses[@]}" \
    "$venv/bin/python" -m pytest -q --numprocesses $(($(build_jobs) + 1)) --dist worksteal "${@:2}" "${pytest_args[@]}"
}

build_release() {
  [[ -n ${release_is_built:-} ]] || timed "the test build" build_tests
  release_is_built=1
}

stage_unit() {
  build_release
  run_ctest test
}

stage_program() {
  build_release
  run_pytest test -m "not packaging"
}

stage_packages() {
  build_release
  run_pytest test -m packaging
}

stage_asan() {
  timed "the asan build" build_sanitized asan
  run_ctest asan
  run_pytest asan -m "not real_model and not release_only"
}

stage_tsan() {
  timed "the tsan build" build_sanitized tsan
  run_ctest tsan
  run_pytest tsan -m "not real_model and not release_only" \
    "tests/server/test_same_replies.py::test_32_requests_at_once[model]" \
    tests/server/test_disk_cache.py::test_{a_prompt_outlives_an_unload,servers_share_a_folder_and_its_bound} \
    tests/server/test_{encoder_queue,heavy_requests,leaving,lifecycle,swapping}.py
}

stage_fuzz() {
  "${fixed_addresses[@]}" "$(test_environment)/bin/python" scripts/passes.py -- scripts/fuzz.sh -- -seed=1 -runs=2000
}

cd "$root"
install_test_packages
[[ " ${stages[*]} " != *" program "* ]] || install_browser
PESTLE_GPU_VENV=$(gpu_environment)
CUDA_HOME=$(cuda_toolkit "$PESTLE_GPU_VENV")
export PESTLE_GPU_VENV CUDA_HOME
mkdir -p "$PESTLE_PASSES" "$PESTLE_GPU_CODE_CACHE"
find "$PESTLE_PASSES" "$PESTLE_GPU_CODE_CACHE" -type f -mtime +30 -delete
for stage in "${stages[@]}"; do
  say "stage $stage"
  timed "stage $stage" "stage_$stage"
done
