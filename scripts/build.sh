#!/usr/bin/env bash
# Installs missing packages and builds build/release/bin/pestle.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$(readlink -f "$0")")/common.sh"

(($# == 0)) || die "takes no arguments"
install_build_packages
build_preset release
