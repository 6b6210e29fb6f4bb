#!/usr/bin/env bash
# Builds the wheel, installs it with no extras in a new environment, and runs a study outside the checkout.
# Usage: tests/installed.sh PYTHON [CONSTRAINTS]
set -euo pipefail
place=$(mktemp -d)
trap 'rm -rf "$place"' EXIT

"$1" -m venv "$place/venv"
"$place/venv/bin/pip" wheel --quiet --no-deps --wheel-dir "$place" .
"$place/venv/bin/pip" install --quiet --no-compile ${2:+--constraint "$2"} "$place"/suffice-*.whl

cd "$place"
ls venv/lib/*/site-packages/suffice/py.typed venv/lib/*/site-packages/suffice-*.dist-info/licenses/LICENSE
venv/bin/suffice study catcher-grip --out run --seeds 0 --set representations=forward,truth \
  --set data.steps=2000 --set training.steps=20 --set agent.steps=640 --set audit=false
ls run/report.html run/results.csv run/figures/*.pdf run/tables/*.tex
