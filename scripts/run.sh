#!/usr/bin/env bash
# Installs missing packages, builds, then runs `pestle ARGS`. With no arguments it answers a sample prompt.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$(readlink -f "$0")")/common.sh"

install_build_packages
build_preset release

if (($# == 0)); then
  set -- run HuggingFaceTB/SmolLM2-135M-Instruct "Why does the sea have tides?" --max-tokens 256
  say "pestle $1 $2 \"$3\""
  exec </dev/null
fi
exec "$root/build/release/bin/pestle" "$@"
