#!/bin/bash
# Measures gpucensus and its peers on one simulated fleet, in one run. Needs Python 3.11 with venv, and PostgreSQL's
# programs. The arguments go to the benchmark: see `cargo bench --workspace --bench fleet -- --help`.
set -euo pipefail
cd "$(dirname "$0")/../.."
peers=${CARGO_TARGET_DIR:-$PWD/target}/peers
python3 -m venv "$peers"
"$peers/bin/pip" install --quiet --requirement tests/benches/requirements.txt
cargo bench --workspace --bench fleet -- --peers "$peers/bin/python" "$@"
