#!/usr/bin/env bash
# Installs what the tests need, builds and runs them.
#
#   scripts/test.sh [STAGE...] [-- PYTEST_ARGS...]
#
# The stages are unit, program, packages, asan, tsan and fuzz; with none named, all of them run.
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
((${#stages[@]})) || stages=(unit program packages asan tsan fuzz)
pytest_args=("${@:2}")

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
  PESTLE_BIN=$root/build/$1/bin/pestle "${fixed_addresses[@]}" \
    "$venv/bin/python" -m pytest -q --numprocesses "$(build_jobs)" --dist loadfile "${@:2}" "${pytest_args[@]}"
}

cd "$root"
install_test_packages
PESTLE_GPU_VENV=$(gpu_environment)
CUDA_HOME=$(cuda_toolkit "$PESTLE_GPU_VENV")
export PESTLE_GPU_VENV CUDA_HOME
for stage in "${stages[@]}"; do
  say "stage $stage"
  case $stage in
    unit)
      build_tests
      run_ctest test
      ;;
    program)
      install_browser
      build_tests
      run_pytest test -m "not packaging"
      ;;
    packages)
      build_tests
      run_pytest test -m packaging --numprocesses 0
      ;;
    asan)
      build_preset asan
      run_ctest asan
      run_pytest asan -m "not real_model and not release_only"
      ;;
    tsan)
      build_preset tsan
      run_ctest tsan
      run_pytest tsan tests/server/test_{encoder_queue,leaving,lifecycle,same_replies}.py -m "not real_model and not release_only"
      ;;
    fuzz)
      "${fixed_addresses[@]}" scripts/fuzz.sh -- -seed=1 -runs=2000
      ;;
  esac
done
