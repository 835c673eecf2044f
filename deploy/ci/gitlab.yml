# `tritoncheck init --ci gitlab` writes this and nightly.sh. Add a pipeline schedule.
# Set TRITON as a project variable, under Settings > CI/CD > Variables. If TRITON_PRODUCTION is set there too,
# the job is green only if the sign-off says GO. See docs/reference/ci.md.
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
    - PATH="$PWD/.tritoncheck-venv/bin:$PATH" bash deploy/ci/nightly.sh run
  after_script:
    - PATH="$PWD/.tritoncheck-venv/bin:$PATH" bash deploy/ci/nightly.sh report
  artifacts:
    when: always
    expire_in: 30 days
    paths: [reports/nightly/]
    exclude: ["reports/nightly/**/private/**/*"] # it holds what may quote your samples
    reports:
      junit: reports/nightly/junit.xml
