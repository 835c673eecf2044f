#!/usr/bin/env bash
# The steps that the CI templates share: `nightly.sh run`, then always `nightly.sh report`. See docs/reference/ci.md.
set -euo pipefail
shopt -s nullglob

out=reports/nightly
production=${TRITON_PRODUCTION:-}

# With `exec`, the signal of a cancellation reaches tritoncheck and not a shell.
run() {
  rm -rf "$out"
  : "${TRITON:?must name the image to test}"
  if [ -z "$production" ]; then
    exec tritoncheck run --triton "$TRITON" -n auto --report-dir "$out"
  fi
  exec tritoncheck compare "$production" "$TRITON" -n auto --report-dir "$out"
}

# Reports on all nights, then stores tonight's answer and the candidate's records, which hold no samples or logs.
update_history() {
  local store=${TRITONCHECK_HISTORY:-$HOME/.local/state/tritoncheck/${CI_PROJECT_PATH:-${GITHUB_REPOSITORY:-${JOB_NAME:-nightly}}}}
  local record tonight
  tritoncheck report "$store"/*/ "$out/candidate" --report-dir "$out/history" > /dev/null || true
  tonight=$store/$(date -u +%Y%m%dT%H%M%S)-$$
  for record in "$out"/*.json "$out"/candidate/*/{run.json,results.jsonl}; do
    install -D -m 644 "$record" "$tonight/${record#"$out"/}" || return
  done
}

report() {
  # A killed run has recorded its results, but has written no reports.
  if [ -z "$production" ]; then
    exec tritoncheck report "$out"
  fi
  if [ -d "$out/candidate" ]; then
    update_history || echo "Tonight's runs are not in the history. Check TRITONCHECK_HISTORY." >&2
  fi
  if [ ! -f "$out/signoff.md" ]; then
    echo "The comparison gave no answer. These reports show what it had recorded." >&2
    tritoncheck report "$out/production" "$out/candidate" --report-dir "$out" || true
    exit 1
  fi
  cat "$out/signoff.md" > "$out/summary.md"
  sed -n '/^### History of/,$p' "$out/history/summary.md" >> "$out/summary.md" || true
  grep -q '^# GO: ' <(head -n 1 "$out/signoff.md")
}

case ${1:-} in
  run) run ;;
  report) report ;;
  *) echo "Usage: nightly.sh run|report" >&2; exit 2 ;;
esac
