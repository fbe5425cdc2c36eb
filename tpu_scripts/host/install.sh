#!/usr/bin/env bash
# Runs on each host: install.sh PACKAGES_BEFORE EXTRAS. Idempotent, and safe to run concurrently.
set -euo pipefail
mkdir -p ~/electra-jax-host
cd ~/electra-jax-host
exec 8>install.lock 9>job.lock
flock 8
flock -w 1 9 || { echo "Error: a job is running. Run stop.sh first." >&2; exit 2; }

rm -rf source
mkdir source
tar -xzf ~/electra-jax.tar.gz -C source --warning=no-unknown-keyword
# Move job.sh away until the installation is complete, so that no job can start before then.
mv source/tpu_scripts/host/job.sh .

# The image's Python 3.10 is too old for JAX, but it can install uv, which downloads a newer one.
[ -x uv/bin/uv ] ||
  python3 -m pip install --quiet --upgrade --constraint source/constraints.txt --target uv uv
uv/bin/uv venv --quiet --allow-existing --python "$(<source/.python-version)" venv
# constraints.txt has no TPU packages. The date gives every host, and every replacement of a
# preempted TPU, the same versions of those.
uv/bin/uv pip install --quiet --python venv/bin/python --constraints source/constraints.txt \
  --exclude-newer "$1" --reinstall-package electra-jax "./source${2:+[$2]}" 'jax[tpu]'
mv job.sh source/tpu_scripts/host/

# JAX recommends transparent huge pages on v5e and later, to shorten startup.
echo always | sudo -n tee /sys/kernel/mm/transparent_hugepage/enabled &>/dev/null || true
