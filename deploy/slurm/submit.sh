#!/usr/bin/env bash
# Submits the shards as a job array, waits for them, and merges them however they ended.
# It exits as `tritoncheck report` does. The arguments are options of `tritoncheck run`. See docs/reference/ci.md.
set -euo pipefail

shards=${SHARDS:-4}
name=tritoncheck-$(date -u +%Y%m%d-%H%M%S)-$RANDOM
night=${REPORT_DIR:-reports/$name}
mkdir -p "$(dirname "$night")"
mkdir "$night" # it must be new, or an earlier night's shard could stand in for a missing one

# In the background, since a shell handles no signal while a command runs in the foreground.
trap 'scancel --name="$name"' INT TERM HUP
sbatch --wait --job-name="$name" --array="1-$shards" --output="$night/shard-%a.log" \
    "$(dirname "$0")/shard.sbatch" "$night" "$shards" "$@" &
until wait; do :; done

# Not sbatch's status: that is 0 for a job that was cancelled before it started.
exec tritoncheck report "$night/shards" --report-dir="$night"
