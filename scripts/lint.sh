#!/usr/bin/env bash
# Checks format, lint, types and layer order.
#
#   scripts/lint.sh [FILE_OR_FOLDER...]
#
# With no arguments it checks every file that git tracks or would track.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$(readlink -f "$0")")/common.sh"

failed=()
check() {
  local name=$1
  shift
  "$@" || failed+=("$name")
}

paths=()
for path in "$@"; do
  [[ -e $path ]] || die "$path does not exist"
  paths+=("$(readlink -f "$path")")
done
cd "$root"
install_linters
tools=$(test_environment)/bin

cpp=() python=() typed=() shell=()
listing=$(git -c core.quotePath=false ls-files --cached --others --exclude-standard -- "${paths[@]}")
while read -r file; do
  [[ -f $file ]] || continue
  case $file in
    *.cpp | *.hpp | *.c | *.h) cpp+=("$file") ;;
    tests/*.py) python+=("$file") ;;
    *.py | *.pyi) python+=("$file") typed+=("$file") ;;
    *.sh | *.bash | .ci/run) shell+=("$file") ;;
  esac
done <<<"$listing"

((${#shell[@]} == 0)) || check shellcheck shellcheck --external-sources "${shell[@]}"
((${#python[@]} == 0)) || check "ruff check" "$tools/ruff" check --quiet "${python[@]}"
((${#python[@]} == 0)) || check "ruff format" "$tools/ruff" format --quiet --diff "${python[@]}"
((${#typed[@]} == 0)) || check mypy "$tools/mypy" --no-error-summary "${typed[@]}"
if ((${#cpp[@]})); then
  check layers "$tools/python" scripts/check_layers.py
  check clang-format clang-format-19 --dry-run --Werror "${cpp[@]}"
  mkdir -p build/lint
  flock build/lint cmake --preset test -B build/lint --log-level=WARNING \
    -DPESTLE_JOIN_SOURCES=OFF -DPESTLE_FUZZ=ON -DPESTLE_PYTHON=ON -DPython_EXECUTABLE="$tools/python" >/dev/null
  check clang-tidy "$tools/python" scripts/cached_tidy.py --clang-tidy "$clang_tidy" --build build/lint \
    --cache "$tool_cache/clang-tidy" --jobs "$(build_jobs)" "${cpp[@]}"
fi

((${#failed[@]} == 0)) || die "failed: ${failed[*]}"
say "no findings"
