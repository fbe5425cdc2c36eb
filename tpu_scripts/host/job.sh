#!/usr/bin/env bash
# Runs on each host, which has one job at a time. Every action is idempotent.
#   job.sh start ID ATTEMPT [NAME=VALUE...] COMMAND... | status | log [--follow] | stop [ID]
set -uo pipefail
script_path=$(realpath "$0")
cd ~/electra-jax-host || exit
touch id attempt log

# The job holds job.lock while it runs, and a reboot releases it.
get_job_state() {
  if [ -s exit_code ]; then echo "exited-$(<exit_code)"
  elif [ ! -s id ]; then echo idle
  elif flock -n job.lock true; then echo lost
  else echo running
  fi
}

action=$1
shift
case $action in
  start | status) exec 8>control.lock; flock 8 ;;
esac

case $action in
  start)
    # gcloud reruns a command whose connection dropped, possibly after the job has ended.
    [ "$(<attempt)" != "$2" ] || exit 0
    exec 9>job.lock
    flock -w 1 9 || { [ "$(<id)" = "$1" ]; exit; }
    rm -f exit_code pid
    echo "$1" >id
    echo "$2" >attempt
    echo "== $(date -u '+%F %T') UTC: started job $1" >>log
    setsid bash "$script_path" run "${@:3}" </dev/null &>>log 8>&- &
    echo "$(uname -n): started job $1" >&2 ;;
  run)
    job_search_path=$PWD/venv/bin:$PATH
    (cd && PATH=$job_search_path PYTHONUNBUFFERED=1 exec env "$@") &
    echo "$! $$" >pid
    wait $!
    echo $? >exit_code
    # Orphaned child processes would hold the lock and the TPU.
    kill -KILL -- -$$ ;;
  status)
    id=$(<id) job_state=$(get_job_state)
    # The job may have ended between two of the checks.
    [ "$job_state" != lost ] || job_state=$(get_job_state)
    last_line=$(tail -c 200 log | tr '\r' '\n' | tail -n 1 | iconv -c -f UTF-8 -t UTF-8 2>/dev/null)
    echo "$job_state ${id:--} $(uname -n) $last_line" ;;
  log) exec tail -n +1 "$@" log ;;
  stop)
    [ "$(get_job_state)" = running ] && [ "${1:-$(<id)}" = "$(<id)" ] || exit 0
    read -r job_pid process_group_id <pid
    kill -TERM "$job_pid"
    flock -w 300 job.lock true || kill -KILL -- "-$process_group_id" ;;
esac
