#!/usr/bin/env bash
# Usage: stop.sh [OPTION...]
# Send SIGTERM so that the job saves, and SIGKILL after five minutes. The TPU is still billed.
source "$(dirname "$0")/common.sh"

require_ready
run_job_action all stop
