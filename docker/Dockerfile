# From the repository's root:  docker build -f docker/Dockerfile -t dqn-dynamic .
FROM python:3.11-slim AS build
# For GPUs, name one of PyTorch's CUDA builds: --build-arg TORCH=cu126 or cu130. It adds several GB.
ARG TORCH=cpu
ARG TORCH_SOURCE="--index-url https://download.pytorch.org/whl/$TORCH"
ENV PIP_NO_CACHE_DIR=1 PATH=/opt/venv/bin:$PATH
WORKDIR /source
COPY constraints.txt .
RUN python -m venv /opt/venv && pip install $TORCH_SOURCE --constraint constraints.txt torch
COPY pyproject.toml README.md LICENSE ./
COPY conf conf
COPY sweeps sweeps
COPY dqn_dynamic dqn_dynamic
RUN pip install --constraint constraints.txt '.[postgres]' \
    && rm -r /opt/venv/lib/python3.11/site-packages/torch/include \
             /opt/venv/lib/python3.11/site-packages/torch/test

FROM python:3.11-slim
COPY --from=build /opt/venv /opt/venv
ENV PATH=/opt/venv/bin:$PATH MLFLOW_DISABLE_TELEMETRY=true MLFLOW_MODEL_CATALOG_URI=""
# KubeRay starts Ray from a login shell, which resets the PATH. Without the file at home, Ray asks
# cloud metadata services where it runs.
RUN useradd --create-home --uid 1000 researcher && install -d -o researcher /work \
    && echo 'export PATH=/opt/venv/bin:$PATH' >/etc/profile.d/venv.sh \
    && echo '{}' >/home/researcher/ray_bootstrap_config.yaml
USER researcher
WORKDIR /work
CMD ["dqn-dynamic", "sweep", "paper"]
