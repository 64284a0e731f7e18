#!/usr/bin/env bash
# Installs PyTorch and transformers in a cached venv, then runs record_towers.py; see its --help.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$(readlink -f "$0")")/common.sh"

venv=$(peer_environment)
PYTHONPATH=$root/tests exec "$venv/bin/python" "$root/scripts/record_towers.py" "$@"
