#!/usr/bin/env bash
# Installs the packaged peers, builds Pestle, times them side by side and prints the ratios; see --help.
# PESTLE_BIN names a program to time instead of the release build, PESTLE_PEER_VENV an existing venv.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$(readlink -f "$0")")/../scripts/common.sh"

if [[ -z ${PESTLE_BIN:-} ]]; then
  "$root/scripts/build.sh"
fi
install_packages espeak-ng time openmpi-bin
install_packages likwid || say "going on without likwid-bench"
install_packages libblis4-openmp || say "going on without BLIS"
venv=$(peer_environment)
exec "$venv/bin/python" "$root/bench/compare.py" \
  --pestle "${PESTLE_BIN:-$root/build/release/bin/pestle}" --work "$tool_cache/bench" "$@"
