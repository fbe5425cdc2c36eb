#!/usr/bin/env bash
# Usage: status.sh [OPTION...]
# Print the TPU's state, then for each host: job state, job ID, hostname and last log line.
source "$(dirname "$0")/common.sh"

refresh_tpu_state
echo "$name is $state."
[ "$state" != READY ] || run_job_action all status
