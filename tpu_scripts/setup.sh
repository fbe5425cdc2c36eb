#!/usr/bin/env bash
# Usage: setup.sh [--extras A,B] [OPTION...]
# Install this checkout, Python and jax[tpu] on every host of the TPU.
source "$(dirname "$0")/common.sh"

require_ready
upload_directory=$(mktemp -d)
trap 'rm -rf "$upload_directory"' EXIT
archive_checkout >"$upload_directory/electra-jax.tar.gz"
cp "$scripts_directory/host/install.sh" "$upload_directory/electra-jax-install.sh"
run_gcloud_tpus tpu-vm scp "$upload_directory"/* "$name:" --worker=all \
  --scp-flag=-oServerAliveInterval=15 --scp-flag=-oConnectTimeout=30
packages_before=${SUPERVISED_SINCE:-$(date -u +%Y-%m-%dT%H:%M:%SZ)}
run_on_hosts all "bash electra-jax-install.sh $(quote_arguments "$packages_before" "$extras")"
