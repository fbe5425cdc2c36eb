# shellcheck shell=bash disable=SC2034
# Sourced by every script: parses the options, and stores the remaining arguments in `job`.
# The local scripts must run on macOS, so they use only bash 3.2 features.
set -eo pipefail

scripts_directory=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
poll_seconds=${TPU_POLL_SECONDS:-30}
name=$TPU_NAME zone=$TPU_ZONE type=$TPU_TYPE
runtime='' spot='' queued='' extras='' worker=0 follow='' dry_run='' create_flags=() options=()
has_type_option=''
# Poll counts after which a TPU is considered stuck: when ssh fails or the state is unknown,
# and in any other state that is neither READY nor a queue state.
MAX_UNRESPONSIVE_POLLS=${TPU_UNRESPONSIVE_POLLS:-20} MAX_TRANSITION_POLLS=120

log_message() { printf '%s\n' "$*" >&2; }
exit_with_usage_error() {
  log_message "Error: $*"
  [ "$script_name" != delete ] || log_message "Nothing was deleted, so the TPU MAY STILL BE BILLED."
  exit 2
}

# Options that only some scripts accept. The supervisor forwards all of its options to each script.
script_name=${0##*/}
script_name=${script_name%.sh}
case $script_name in
  create) script_options='--spot --queued --runtime --create-flag' ;;
  setup) script_options='--extras' ;;
  logs) script_options='--worker --follow' ;;
  # delete.sh accepts the creation options, because a usage error would leave the TPU billed.
  supervise | delete) script_options='--spot --queued --runtime --create-flag --extras' ;;
  *) script_options='' ;;
esac
accepts_option() { [[ " --name --zone --project --type --dry-run $script_options " == *" $1 "* ]]; }

print_usage() {
  local line
  sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$0"
  printf '\nOptions:\n'
  while read -r line; do
    if accepts_option "${line%% *}"; then printf '  %s\n' "$line"; fi
  done <<'TEXT'
  --name NAME         the TPU (default: $TPU_NAME)
  --zone ZONE         its zone (default: $TPU_ZONE)
  --project PROJECT   the Google Cloud project (default: gcloud's)
  --type TYPE         its type, such as v3-8, v4-32, v5litepod-8, v6e-4 (default: $TPU_TYPE)
  --spot              create a preemptible TPU
  --queued            wait in Google's queue for capacity
  --runtime VERSION   the TPU's image (default: the one for its generation)
  --create-flag FLAG  an additional flag for gcloud's create, such as --service-account=EMAIL
  --extras A,B        electra-jax extras to install, such as torch,xgboost
  --worker N          the host index (default: 0)
  --follow            keep printing new lines
  --dry-run           print the gcloud commands and run none
TEXT
}

while [ $# -gt 0 ]; do
  option=$1
  case $option in
    -h | --help) print_usage; exit ;;
    --) shift; break ;;
    --spot=* | --queued=* | --follow=* | --dry-run=*) exit_with_usage_error \
      "${option%%=*} takes no value." ;;
    --*=*) shift; set -- "${option%%=*}" "${option#*=}" "$@"; continue ;;
    --spot) spot=1 ;;
    --queued) queued=1 ;;
    --follow) follow=1 ;;
    --dry-run) dry_run=1 ;;
    --name | --zone | --type | --runtime | --extras | --worker | --project | --create-flag)
      [ $# -gt 1 ] || exit_with_usage_error "$option requires a value."
      options+=("$option")
      shift
      [ "$option" != --type ] || has_type_option=1
      case $option in
        --project) export CLOUDSDK_CORE_PROJECT=$1 ;;
        --create-flag) create_flags+=("$1") ;;
        *) printf -v "${option#--}" %s "$1" ;;
      esac ;;
    -*) exit_with_usage_error \
      "unknown option $option. See --help; electra-jax flags go after its command." ;;
    *) break ;;
  esac
  [ -n "$SUPERVISED_JOB" ] || accepts_option "$option" ||
    exit_with_usage_error "$option has no effect on $script_name.sh. Remove it; see --help."
  options+=("$1")
  shift
done
job=("$@")
[[ $# = 0 || $script_name =~ ^(launch|supervise)$ ]] ||
  exit_with_usage_error "$script_name.sh takes no command, but got '$1'. See --help."

# uv only warns about an unknown extra.
for extra in ${extras//,/ }; do
  sed -n '/^\[project.optional-dependencies\]/,/^\[/s/ = .*//p' \
    "$scripts_directory/../pyproject.toml" |
    grep -xF -- "$extra" >/dev/null ||
      exit_with_usage_error "--extras $extra is not an extra in pyproject.toml."
done

[ -n "$name" ] || exit_with_usage_error "set the TPU's name with --name or TPU_NAME."
[ -n "$zone" ] || exit_with_usage_error "set the TPU's zone with --zone or TPU_ZONE."
[ -n "$dry_run" ] || command -v gcloud >/dev/null ||
  exit_with_usage_error "gcloud is not installed. See https://cloud.google.com/sdk/docs/install"

# Prints the arguments with shell quoting.
quote_arguments() {
  local argument apostrophe="'" escaped="'\"'\"'" safe_pattern='^[A-Za-z0-9_./:=,@-]+$'
  for argument; do
    [[ $argument =~ $safe_pattern ]] ||
      argument=$apostrophe${argument//$apostrophe/$escaped}$apostrophe
    printf '%s ' "$argument"
  done
}

run_gcloud_tpus() {
  set -- gcloud compute tpus "$@" --zone="$zone" --quiet
  if [ -n "$dry_run" ]; then log_message "$(quote_arguments "$@")"; else "$@" </dev/null; fi
}

# describe_resource GROUP FIELDS: prints FIELDS, or nothing if the resource does not exist.
# Every `return` has an explicit status: in a trap, a bare `return` uses the status before the trap.
describe_resource() {
  local error
  { error=$(run_gcloud_tpus "$1" describe "$name" --format="value($2)" 2>&1 >&3); } 3>&1 && return 0
  [[ $error == *NOT_FOUND* ]] || { log_message "$error"; return 1; }
}

# Sets `state`, `queue_state`, `host_count` and `owner` (the job ID in the `supervised` label).
refresh_tpu_state() {
  local queue node queue_owner queue_type tab=$'\t'
  if [ -n "$dry_run" ]; then
    state=${1:-READY} queue_state=${queued:+ACTIVE} host_count=1 owner=$SUPERVISED_JOB
    if is_slice; then host_count=2; fi
    return 0
  fi
  local node_spec='tpu.nodeSpec[0].node' failure=state.failedData.error
  queue=$(describe_resource queued-resources "state.state,$node_spec.labels.supervised,\
$node_spec.acceleratorType,$failure.code,$failure.message") || return 1
  node=$(describe_resource tpu-vm "state,networkEndpoints.len(),labels.supervised,\
acceleratorType,runtimeVersion,schedulingConfig.spot") || return 1
  # Any field may be empty, and `read` would merge consecutive tabs.
  IFS=: read -r queue_state queue_owner queue_type queue_error_code queue_error \
    <<<"${queue//$tab/:}"
  IFS=: read -r state host_count owner actual_type actual_runtime is_spot <<<"${node//$tab/:}"
  if [ -n "$node" ]; then state=${state:-UNKNOWN}
  else owner=$queue_owner actual_type=$queue_type
  fi
  case $queue_state in
    '') state=${state:-ABSENT} ;;
    ACTIVE) state=${state:-PREEMPTED} ;;
    *) state=$queue_state ;;
  esac
  [[ -n $SUPERVISED_JOB || -z $has_type_option ]] || require_matching_type
}

require_matching_type() {
  [[ -z $type || ${actual_type:-$type} = "$type" ]] ||
    exit_with_usage_error \
      "$name is a $actual_type, not a $type. Correct --type, or choose another --name."
}

# Exits if a creation option conflicts with the existing TPU.
require_matching_creation_options() {
  local option=''
  require_matching_type
  [[ -z $runtime || ${actual_runtime:-$runtime} = "$runtime" ]] || option="--runtime $runtime"
  [[ -z $queued || -n $queue_state ]] || option=--queued
  [[ -z $spot || -n $queue_state || -z $actual_type || $is_spot = True ]] || option=--spot
  [ -z "$option" ] ||
    exit_with_usage_error "$name was created without $option. Remove it, or run delete.sh first."
}

# is_capacity_error MESSAGE: whether a failed creation should be retried indefinitely.
is_capacity_error() {
  local capacity_pattern='(no more|[Ii]nsufficient) capacity|while in state PREEMPTED'
  # Users report that a zone without spot capacity returns code 13 (INTERNAL).
  local internal_error_pattern='"code": *13([^0-9]|$)|INTERNAL:'
  [[ $1 =~ $capacity_pattern ]] || [[ -n $spot && $1 =~ $internal_error_pattern ]]
}

# Call after each `refresh_tpu_state`: counts the consecutive polls on which the TPU was not usable.
count_stalled_polls() {
  if is_terminal_state ||
    [[ $state =~ ^(READY|ABSENT|ACCEPTED|WAITING_FOR_RESOURCES|PROVISIONING)$ ]]; then
    stalled_polls=0 unknown_polls=0
    return 0
  fi
  stalled_polls=$((stalled_polls + 1))
  case $state in
    UNKNOWN | STATE_UNSPECIFIED) unknown_polls=$((unknown_polls + 1)) ;;
    *) unknown_polls=0 ;;
  esac
}

is_stuck() { ((unknown_polls >= MAX_UNRESPONSIVE_POLLS || stalled_polls >= MAX_TRANSITION_POLLS)); }

is_terminal_state() { [[ $state =~ ^(PREEMPTED|TERMINATED|STOPPED|HIDDEN|SUSPENDED|FAILED)$ ]]; }

# From v2 to v6e, the types above 8 have several hosts.
is_slice() { [ "${type##*-}" -gt 8 ] 2>/dev/null; }

require_ready() {
  refresh_tpu_state
  [ "$state" = READY ] || { log_message "Error: $name in $zone is $state, not READY."; exit 1; }
}

# run_on_hosts WORKERS SHELL_COMMAND. gcloud reruns the command if the connection drops.
run_on_hosts() {
  # A preempted host never closes its connections, so ssh needs keepalive messages.
  run_gcloud_tpus tpu-vm ssh "$name" --worker="$1" --command="$2" \
    --ssh-flag=-oServerAliveInterval=15 --ssh-flag=-oConnectTimeout=30
}

# run_job_action WORKERS ACTION [ARGUMENT...]: see host/job.sh.
run_job_action() {
  local script=electra-jax-host/source/tpu_scripts/host/job.sh
  run_on_hosts "$1" \
    "if [ -f $script ]; then bash $script $(quote_arguments "${@:2}"); else echo new; fi"
}

# Writes a tar archive of the source files to stdout, including uncommitted changes.
archive_checkout() {
  COPYFILE_DISABLE=1 tar -czf - -C "$scripts_directory/.." --exclude=__pycache__ \
    .python-version constraints.txt pyproject.toml README.md LICENSE \
    electra_jax corpus eval tpu_scripts
}
