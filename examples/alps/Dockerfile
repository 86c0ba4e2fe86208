# NGC's PyTorch with Ray and Prometheus. Add Grafana's package for charts.
FROM nvcr.io/nvidia/pytorch:25.12-py3

ARG RAY_VERSION
RUN apt-get update && apt-get install -y --no-install-recommends git prometheus && rm -rf /var/lib/apt/lists/*
RUN pip install --no-cache-dir "ray[default]==${RAY_VERSION}" && python3 -m compileall -q "$(python3 -c 'import ray; print(ray.__path__[0])')"
