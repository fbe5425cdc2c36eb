#!/usr/bin/env bash
# Usage: delete.sh [OPTION...]
# Delete the TPU with its disks and its queued resource, and verify the deletion.
source "$(dirname "$0")/common.sh"

# Deletion fails while a TPU is being provisioned, which can take 15 minutes.
for ((remaining_attempts = 60; remaining_attempts > 0; remaining_attempts--)); do
  if refresh_tpu_state; then
    if [ "$state" = ABSENT ]; then log_message "$name no longer exists in $zone."; exit; fi
    if [ -n "$SUPERVISED_JOB" ] && [ "$owner" != "$SUPERVISED_JOB" ]; then
      log_message "$name was not created for this job, so it was not deleted and is still billed."
      exit
    fi
    if [ -n "$queue_state" ]; then
      set -- queued-resources delete "$name" --force
    else
      set -- tpu-vm delete "$name"
    fi
    if run_gcloud_tpus "$@"; then
      [ -z "$dry_run" ] || exit 0
      continue
    fi
  fi
  sleep "$poll_seconds"
done
log_message \
  "Error: $name in $zone could not be deleted and MAY STILL BE BILLED. Run delete.sh again."
exit 1
