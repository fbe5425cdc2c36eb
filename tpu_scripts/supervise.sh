#!/usr/bin/env bash
# Usage: supervise.sh --type TYPE [--spot] [--queued] [OPTION...] COMMAND [ARGUMENT...]
# Run `electra-jax COMMAND ARGUMENT...` to completion: create the TPU, set it up, launch, resume
# after each preemption, and delete the TPU at the end. Exits with the job's exit code.
source "$(dirname "$0")/common.sh"
source "$scripts_directory/placement.sh"

# The other scripts label and delete only this job's resources.
export SUPERVISED_JOB=$job_id
SUPERVISED_SINCE=$(date -u +%Y-%m-%dT%H:%M:%SZ)
export SUPERVISED_SINCE
# Healthy polls after which `failure_count` and `restart_count` are reset. A job that cannot save
# may run for a long time before each exit, so the threshold for restarts is higher.
FAILURE_RESET_POLLS=${TPU_HEALTHY_POLLS:-60}
RESTART_RESET_POLLS=$((12 * FAILURE_RESET_POLLS))
log_file=$PWD/$name-$job_id.log
run_script() { "$scripts_directory/$1.sh" "${options[@]}" "${@:2}"; }
log_event() { [ "$*" = "$last_event" ] || log_message "$(date '+%F %T') $*"; last_event=$*; }

# Detect errors that would otherwise appear only after hours in the queue.
validate_job() {
  local argument first_argument_index=1 is_positional=1 key_file=~/.ssh/google_compute_engine
  case ${job[0]} in corpus | ulmfit) first_argument_index=2 ;; esac
  for argument in "${job[@]:$first_argument_index}"; do
    [[ $argument != --* ]] || { is_positional=''; argument=${argument#--*=}; }
    if [ -f "$argument" ] ||
      { [ -d "$argument" ] && [[ -n $is_positional || $argument == */* ]]; }; then
      exit_with_usage_error \
        "the TPU cannot read $argument. Upload it (gcloud storage cp -r) and pass its gs:// path."
    fi
  done
  is_slice || return 0
  select_workers 2
  if [ -z "$dry_run" ] && ssh-add -l &>/dev/null && ! ssh-add -T "$key_file.pub" &>/dev/null; then
    exit_with_usage_error \
      "gcloud requires its key in your ssh agent: gcloud compute config-ssh && ssh-add $key_file"
  fi
}

record_failure() {
  log_event "$1"
  failure_count=$((failure_count + 1))
  [ "$failure_count" -lt 5 ] ||
    { log_event "Aborting after $failure_count consecutive failures."; exit 1; }
}

delete_for_replacement() {
  [ "$owner" = "$job_id" ] ||
    { log_event "$name was not created for this job. Run delete.sh, then retry."; exit 1; }
  run_script delete || true
}

start_job() {
  if run_job_action all stop "$job_id" >/dev/null &&
    run_script setup && run_script launch -- "${job[@]}"; then
    is_launched=1 failed_polls=0
  else record_failure "The job did not start."
  fi
}

any_host_reports() { grep -qE "^($1)( |$)" <<<"$status_lines"; }
all_hosts_report() { ! grep -qvE "^($1)( |$)" <<<"$status_lines"; }

handle_job_status() {
  if any_host_reports "running" && ! any_host_reports "running $job_id"; then
    exit_with_usage_error "$name is running another job."
  fi
  if all_hosts_report "running $job_id"; then
    is_launched=1
    healthy_polls=$((healthy_polls + 1))
    ((healthy_polls < FAILURE_RESET_POLLS)) || failure_count=0
    ((healthy_polls < RESTART_RESET_POLLS)) || restart_count=0
    log_event "$(sort -k3 <<<"$status_lines" | sed -n 1p | cut -d' ' -f4-)"
  elif [ -z "$is_launched" ]; then start_job
  elif all_hosts_report "exited-0 $job_id"; then exit 0
  elif any_host_reports "exited-2 $job_id"; then exit 2
  elif any_host_reports "exited-130 $job_id"; then exit 130
  elif any_host_reports "exited-75|exited-143|lost" || ! all_hosts_report "[^ ]+ $job_id"; then
    is_launched='' healthy_polls=0
    ((++restart_count < 5)) ||
      { log_event "Aborting after $restart_count consecutive restarts."; exit 1; }
    record_failure "The job was interrupted, and will resume."
  elif ! all_hosts_report "running|exited-0"; then
    # Hosts crash when another is preempted, and the API may report the preemption late.
    failed_polls=$((failed_polls + 1))
    [ $failed_polls -le 4 ] ||
      exit "$(sed -n 's/^exited-\([1-9][0-9]*\) .*/\1/p' <<<"$status_lines" | sort -n | sed -n 1p)"
  fi
}

poll_job() {
  select_workers "$host_count"
  was_ready=1
  if status_lines=$(run_job_action "$workers" status 2>"$snapshot_directory/ssh" |
    grep -E "$STATUS_PATTERN"); then
    unresponsive_polls=0
    handle_job_status
  elif [ -z "$is_launched" ]; then
    record_failure "$name does not respond: $(tail -n 3 "$snapshot_directory/ssh")"
  elif [ $((unresponsive_polls += 1)) -lt "$MAX_UNRESPONSIVE_POLLS" ]; then
    log_event "$name does not respond."
  else delete_for_replacement
  fi
}

clean_up() {
  local exit_code=$? host output
  # Ignore further signals, so that the TPU is always deleted.
  trap '' INT TERM HUP PIPE
  set +e
  log_event "Exiting with code $exit_code. Cleaning up."
  # A create request that Ctrl-C interrupted may still take effect.
  [ "$state" != ABSENT ] || sleep "$poll_seconds"
  if refresh_tpu_state && [ "$state" = READY ]; then
    run_job_action all stop "$job_id" &>/dev/null
    [ -n "$is_launched" ] || host_count=0
    for ((host = 0; host < host_count; host++)); do
      output=$(run_job_action "$host" log 2>/dev/null)
      printf '== worker %s\n%s\n' "$host" "$output" >>"$log_file"
      [ "$host" != 0 ] ||
        { tail -n 40 <<<"$output"; log_message "The complete log is in $log_file."; }
    done
  fi
  output=$(run_script delete 2>&1) || exit_code=1
  log_message "$output"
  rm -rf "$snapshot_directory"
  exit $exit_code
}

validate_job
if [ -n "$dry_run" ]; then
  run_script create
  run_script setup
  run_script launch -- "${job[@]}"
  for script in status logs delete; do run_script $script; done
  exit
fi

# Pin the project and copy the checkout, so that later changes do not affect the run.
CLOUDSDK_CORE_PROJECT=${CLOUDSDK_CORE_PROJECT:-$(gcloud config get project)}
export CLOUDSDK_CORE_PROJECT
refresh_tpu_state
[ "${owner:-$job_id}" = "$job_id" ] ||
  exit_with_usage_error "$name belongs to another supervised job."
if [ "$state" != ABSENT ] && ! is_terminal_state; then
  require_matching_type
  # The supervisor never replaces a TPU without its label.
  if [ -z "$owner" ]; then
    require_matching_creation_options
    [ ${#create_flags[@]} = 0 ] ||
      exit_with_usage_error "$name already exists, so --create-flag has no effect."
  fi
fi
mkdir -p ~/.cache/electra-jax
snapshot_directory=$(mktemp -d ~/.cache/electra-jax/checkout.XXXXXX)
archive_checkout | tar -xzf - -C "$snapshot_directory"
scripts_directory=$snapshot_directory/tpu_scripts

STATUS_PATTERN='^(new$|(idle|running|lost|exited-[0-9]+) )'
is_launched='' was_ready='' last_event=''
failure_count=0 restart_count=0 healthy_polls=0 failed_polls=0 unresponsive_polls=0
trap clean_up EXIT
trap 'exit 130' INT
trap 'exit 143' TERM HUP PIPE
while true; do
  if ! { refresh_tpu_state && count_stalled_polls; }; then
    log_event "Google Cloud is unreachable. The job is unaffected."
  elif [ "$state" = READY ]; then poll_job
  elif is_stuck; then
    [ -z "$was_ready" ] || failure_count=0
    is_launched='' was_ready='' stalled_polls=0 unknown_polls=0
    record_failure "$name is stuck in state $state."
    delete_for_replacement
  elif [ "$state" = ABSENT ] || is_terminal_state; then
    # Preemptions do not count as failures, so their number is unlimited.
    [ -z "$was_ready" ] || { log_event "$name is $state."; failure_count=0 restart_count=0; }
    is_launched='' was_ready='' healthy_polls=0 unresponsive_polls=0
    if [ "$state" = FAILED ] && ! is_capacity_error "\"code\": $queue_error_code $queue_error"; then
      record_failure "The queued request failed. $queue_error"
    fi
    [ "$state" = ABSENT ] || delete_for_replacement
    state=ABSENT
    run_script create || case $? in
      2) exit 2 ;;
      75) log_event "Waiting for capacity." ;;
      *) record_failure "$name could not be created." ;;
    esac
  else log_event "$name is $state."
  fi
  sleep "$poll_seconds"
done
