#!/usr/bin/env bash
# Installs transformers in a cached venv, then runs record_picture_replies.py.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$(readlink -f "$0")")/common.sh"

venv=$(peer_environment)
PYTHONPATH=$root/tests exec "$venv/bin/python" "$root/scripts/record_picture_replies.py"
