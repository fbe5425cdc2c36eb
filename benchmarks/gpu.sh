#!/usr/bin/env bash
# Every GPU check and benchmark, within ten minutes.
#
#   benchmarks/gpu.sh TEXT PAIRS
#
# JAX and PyTorch must be CUDA builds.
# Set MODEL to the directory of an encoder to finetune if the Hub is unreachable.
set -uo pipefail
text=$1 pairs=$2 python=${PYTHON:-python} script_directory=$(dirname "$0") exit_code=0
"$python" -c "import jax, torch; assert jax.default_backend() == 'gpu' and torch.cuda.is_available()" ||
    { echo "JAX and PyTorch must both find a GPU." >&2; exit 2; }
work_directory=$(mktemp -d)
trap 'rm -rf "$work_directory"' EXIT

run_with_timeout() {
    timeout "$1" "$python" "$script_directory/$2" "${@:3}" ||
        { echo "FAILED, or timed out after $1 s: ${*:2}"; exit_code=1; }
}
run_with_timeout 150 gpu_checks.py "$text" "$work_directory"
run_with_timeout 440 gpu_speed.py --text "$text" --pairs "$pairs" --work "$work_directory" \
    --model "${MODEL:-sentence-transformers/all-MiniLM-L6-v2}"
exit $exit_code
