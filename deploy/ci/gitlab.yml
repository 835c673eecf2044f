# Include this in .gitlab-ci.yml, and add a pipeline schedule that sets TRITON. See docs/reference/ci.md.
tritoncheck:
  tags: [gpu] # a runner with the shell executor
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule" || $CI_PIPELINE_SOURCE == "web"
  variables:
    # What pip installs tritoncheck from: a folder of this checkout, a wheel or a git URL.
    TRITONCHECK_SOURCE: "."
    # A job that reaches its own timeout uploads nothing, so the script has an earlier one.
    RUNNER_SCRIPT_TIMEOUT: 4h
  timeout: 4h 30m
  script:
    - rm -rf reports/nightly
    - python3 -m venv --clear .tritoncheck-venv
    - .tritoncheck-venv/bin/pip install --quiet "$TRITONCHECK_SOURCE"
    - .tritoncheck-venv/bin/tritoncheck run --triton "$TRITON" -n auto --report-dir reports/nightly
  after_script:
    # A killed run has recorded its results, but has written no reports.
    - .tritoncheck-venv/bin/tritoncheck report reports/nightly
  artifacts:
    when: always
    expire_in: 30 days
    paths: [reports/nightly/]
    reports:
      junit: reports/nightly/junit.xml
