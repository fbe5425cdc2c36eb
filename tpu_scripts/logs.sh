#!/usr/bin/env bash
# Usage: logs.sh [--worker N] [--follow] [OPTION...]
# Print the job log of one host (default: 0). Ctrl-C leaves the job running.
source "$(dirname "$0")/common.sh"

require_ready
run_job_action "$worker" log ${follow:+--follow}
