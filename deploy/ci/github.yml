# `tritoncheck init --ci github` writes this and nightly.sh. See docs/reference/ci.md.
name: tritoncheck

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
    inputs:
      triton:
        description: The image to test, instead of the variable TRITON
        required: false

permissions:
  contents: read

jobs:
  nightly:
    runs-on: [self-hosted, linux, gpu]
    timeout-minutes: 270
    env:
      TRITON: ${{ inputs.triton || vars.TRITON }}
      # The image in production. With it, the job is green only if the sign-off says GO.
      TRITON_PRODUCTION: ${{ vars.TRITON_PRODUCTION }}
      TRITONCHECK_HISTORY: ${{ vars.TRITONCHECK_HISTORY }}
      # What pip installs tritoncheck from: a folder of this checkout, a wheel or a git URL.
      TRITONCHECK_SOURCE: ${{ vars.TRITONCHECK_SOURCE || '.' }}
    steps:
      # This also removes the last run's reports.
      - uses: actions/checkout@v6
        with:
          persist-credentials: false

      - name: Install
        run: |
          python3 -m venv "$RUNNER_TEMP/tritoncheck"
          "$RUNNER_TEMP/tritoncheck/bin/pip" install --quiet "$TRITONCHECK_SOURCE"
          echo "$RUNNER_TEMP/tritoncheck/bin" >> "$GITHUB_PATH"

      # With `exec`, the runner's signal on a cancellation reaches tritoncheck and not a shell.
      - name: Run
        timeout-minutes: 240
        env:
          HF_TOKEN: ${{ secrets.HF_TOKEN }}
        run: exec bash deploy/ci/nightly.sh run

      - name: Report
        if: always()
        run: |
          verdict=0
          bash deploy/ci/nightly.sh report || verdict=$?
          cat reports/nightly/summary.md >> "$GITHUB_STEP_SUMMARY"
          exit "$verdict"

      - name: Keep JUnit, the page and the evidence
        if: always()
        uses: actions/upload-artifact@v6
        with:
          name: tritoncheck-${{ github.run_attempt }}
          # private/ holds what may quote your samples.
          path: |
            reports/nightly
            !reports/nightly/**/private/**
          retention-days: 30
