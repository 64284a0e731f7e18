#!/usr/bin/env bash
# Fuzzes Pestle's parsers with libFuzzer, under AddressSanitizer and UndefinedBehaviorSanitizer.
#
#   scripts/fuzz.sh [TARGET...] [-- LIBFUZZER_ARG...]
#
# With no arguments, every target gets ten minutes. Logs and the inputs that fail are left in build/asan/fuzzing.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$(readlink -f "$0")")/common.sh"

all=(safetensors config quantized gguf picture tokenizer text template schema regex gbnf request cache)
targets=()
while (($#)) && [[ $1 != -- ]]; do
  [[ " ${all[*]} " == *" $1 "* ]] || die "the targets are: ${all[*]}"
  targets+=("$1")
  shift
done
((${#targets[@]})) || targets=("${all[@]}")
arguments=("${@:2}")
((${#arguments[@]})) || arguments=(-max_total_time=600)

build_sanitized asan
runs=$root/build/asan/fuzzing
mkdir -p "$runs"
# Most targets write a file for every input.
work=$(mktemp -d -p /dev/shm 2>/dev/null || mktemp -d)
trap 'rm -rf "$work"' EXIT
PYTHONPATH=$root/tests "$(test_environment)/bin/python" "$root/tests/fuzz/seeds.py" "$work"

fuzz() {
  local target=$1 folders=$work/$1.folders status=0
  cp -r "$work/folders" "$folders"
  PESTLE_FUZZ_TARGET=$target PESTLE_FUZZ_FOLDERS=$folders PESTLE_CACHE=$folders/cache UBSAN_OPTIONS=print_stacktrace=1 \
    "$root/build/asan/bin/pestle_fuzz" -dict="$work/$target.words" -artifact_prefix="$runs/$target-" -max_len=8192 \
    -timeout=120 -rss_limit_mb=4096 -malloc_limit_mb=2048 "${arguments[@]}" "$work/$target" &>"$runs/$target.log" || status=$?
  rm -rf "$folders"
  ((status == 0)) || { touch "$work/failed" && grep -v '^#' "$runs/$target.log" | tail -n 60 >&2; }
  say "$target: $(grep '^#[0-9]' "$runs/$target.log" | tail -n 1)"
}

for target in "${targets[@]}"; do
  (($(jobs -rp | wc -l) < $(build_jobs))) || wait -n
  fuzz "$target" &
done
wait
[[ ! -e $work/failed ]] || die "some inputs fail; see $runs"
