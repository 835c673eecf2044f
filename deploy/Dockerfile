# The Triton image under test, plus tritoncheck. The context is a folder with tritoncheck's wheel:
#
#   pip wheel --no-deps --wheel-dir dist .
#   docker build --file deploy/Dockerfile --tag registry.example.com/tritoncheck:25.04 \
#       --build-arg REPOSITORY=nvcr.io/nvidia/tritonserver --build-arg DIGEST=sha256:... dist
#
# For an image that is in no registry, leave out REPOSITORY and give its id as DIGEST.
ARG REPOSITORY
ARG DIGEST

# One value both picks the base and is recorded, so the two cannot differ.
FROM ${REPOSITORY:+${REPOSITORY}@}${DIGEST} AS tested
ARG DIGEST
RUN echo "$DIGEST" | grep -Eqx 'sha256:[0-9a-f]{64}' \
    || { echo "DIGEST must be sha256: and 64 digits, as 'tritoncheck fetch' prints it." >&2; exit 1; }
ENV TRITONCHECK_IMAGE_DIGEST=${DIGEST} TRITONCHECK_CACHE=/opt/tritoncheck/cache

# Whatever is installed here, only /opt/tritoncheck leaves this stage.
FROM tested AS build
USER root
RUN command -v cc && python3 -c 'import ensurepip' \
    || { apt-get update && apt-get install --yes --no-install-recommends gcc libc6-dev python3-venv; }
ARG PIP_INDEX_URL
ARG PIP_NO_INDEX
COPY *.whl /wheels/
# The image's pins and search path are for its own packages.
RUN unset PIP_CONSTRAINT PYTHONPATH \
    && python3 -m venv /opt/tritoncheck \
    && /opt/tritoncheck/bin/pip install --no-cache-dir --find-links /wheels /wheels/tritoncheck-*.whl \
    && /opt/tritoncheck/bin/python -c 'from tritoncheck.doctor.libraries import build_libraries; build_libraries()' \
    && mkdir /opt/tritoncheck/cache/models /opt/tritoncheck/cache/trtllm \
    && chmod 1777 /opt/tritoncheck/cache /opt/tritoncheck/cache/*
# The server needs the image's PYTHONPATH, so it stays set. In every Python of tritoncheck's, its folders come last.
RUN cd /opt/tritoncheck/lib/python3*/site-packages && echo \
    'import os, sys; sys.path.sort(key=[*map(os.path.abspath, os.getenv("PYTHONPATH", "").split(":"))].count)' \
    > own-packages-first.pth

# PATH stays as it is: Triton's Python backend takes its packages from the first python3 there.
FROM tested
COPY --from=build /opt/tritoncheck /opt/tritoncheck
COPY --from=build /opt/tritoncheck/bin/tritoncheck /usr/local/bin/tritoncheck
