# Real Triton, laid out like one of NVIDIA's vLLM or TensorRT-LLM images, with doubles for what needs a real GPU.
# The doubles refuse what that release would, keep its bugs, and hold simulated GPU memory where it would hold it.
ARG BASE
FROM ${BASE}
# An idle rank would otherwise spin on one of the few cores that the tests have, and each process would spend a second
# looking for libfabric's devices.
ENV OMPI_MCA_mpi_yield_when_idle=1 OMPI_MCA_btl=^ofi
ENTRYPOINT ["/usr/local/bin/nvidia_entrypoint.sh"]
# Each step is slow, so all that the images share comes first.
ARG SERVER
ENV TRITON_SERVER_VERSION=${SERVER}
COPY root /
RUN sh /opt/doubles/install.sh
