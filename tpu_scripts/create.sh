#!/usr/bin/env bash
# Usage: create.sh --type TYPE [--spot] [--queued] [OPTION...]
# Create the TPU unless it exists, and wait until it is ready.
# Exits 75 if the zone has no capacity, or the TPU is preempted during its creation.
source "$(dirname "$0")/common.sh"

create_tpu() {
  local image error flags=(--accelerator-type="$type" ${spot:+--spot} "${create_flags[@]}")
  case $type in
    v[234]-*) image=tpu-ubuntu2204-base ;;
    v5litepod-*) image=v2-alpha-tpuv5-lite ;;
    v5p-*) image=v2-alpha-tpuv5 ;;
    v6e-*) image=v2-alpha-tpuv6e ;;
    *) exit_with_usage_error \
      "--type must be v2-N, v3-N, v4-N, v5litepod-N (v5e), v5p-N or v6e-N, not '$type'." ;;
  esac
  [ -z "$SUPERVISED_JOB" ] || flags+=(--labels="supervised=$SUPERVISED_JOB")
  if [ -n "$queued" ]; then
    set -- queued-resources create "$name" --node-id="$name" --runtime-version="${runtime:-$image}"
  else
    set -- tpu-vm create "$name" --version="${runtime:-$image}"
  fi
  log_message "Creating $name ($type) in $zone."
  if error=$(run_gcloud_tpus "$@" "${flags[@]}" 2>&1); then log_message "$error"; return; fi
  log_message "$error"
  is_capacity_error "$error" && exit 75
  exit 1
}

refresh_tpu_state ABSENT
if [ "$state" = ABSENT ]; then create_tpu
elif [ -z "$SUPERVISED_JOB" ]; then
  require_matching_creation_options
  [ ${#create_flags[@]} = 0 ] || log_message "$name already exists, so --create-flag has no effect."
fi
# The supervisor polls the state itself.
[ -z "$dry_run$SUPERVISED_JOB" ] || exit 0

until refresh_tpu_state && [ "$state" = READY ]; do
  count_stalled_polls
  if is_terminal_state || is_stuck || [ "$state" = ABSENT ]; then
    log_message "Error: $name is $state. Run delete.sh, then create it again."
    exit 1
  fi
  log_message "$name is $state."
  sleep "$poll_seconds"
done
log_message "$name is READY, and is billed until you run delete.sh."
