# docker build -t comity:0.1.0 .
# docker build -t comity:0.1.0-cuda --target cuda .

FROM python:3.11-slim AS base
ENV PATH=/opt/comity/bin:$PATH PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1

FROM base AS build-cpu
WORKDIR /source
COPY . .
RUN python -m venv /opt/comity && pip install -c constraints.txt .

# CUDA and cuDNN come as wheels. The host needs only NVIDIA's driver and container toolkit.
FROM build-cpu AS build-cuda
RUN pip install -c constraints.txt '.[cuda]'

FROM base AS runtime
RUN useradd --uid 10001 --no-create-home --home-dir /tmp comity
USER 10001
# ONNX Runtime would otherwise report to Microsoft, and write a device id.
ENV ORT_DISABLE_TELEMETRY=1
ENTRYPOINT ["comity"]
CMD ["worker"]

FROM runtime AS cuda
COPY --from=build-cuda /opt/comity /opt/comity
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility COMITY_DEVICE=cuda

FROM runtime AS cpu
COPY --from=build-cpu /opt/comity /opt/comity
