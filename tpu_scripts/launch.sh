#!/usr/bin/env bash
# Usage: launch.sh [OPTION...] COMMAND [ARGUMENT...]
# Start `electra-jax COMMAND ARGUMENT...` on the TPU, detached, unless it is already running.
source "$(dirname "$0")/common.sh"
source "$scripts_directory/placement.sh"

require_ready
select_workers "$host_count"
status_lines=$(run_job_action all status)
if grep -qx new <<<"$status_lines"; then
  exit_with_usage_error "$name is not set up. Run setup.sh first."
fi
if grep -q "^running $job_id " <<<"$status_lines"; then
  log_message "The job is already running."
  exit
fi
if grep -q '^running ' <<<"$status_lines"; then
  exit_with_usage_error "$name is running another job. See stop.sh."
fi

attempt=$(date +%s)-$$
run_job_action "$workers" start "$job_id" "$attempt" "${environment[@]}" electra-jax "${job[@]}"
