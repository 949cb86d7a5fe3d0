# Any image with python3 (3.11 or later) and its venv module will do.
ARG BASE_IMAGE=python:3.11-slim-bookworm

FROM ${BASE_IMAGE} AS build
WORKDIR /source
COPY . .
RUN python3 -m venv /opt/stopwise \
    && /opt/stopwise/bin/pip install --no-cache-dir --constraint constraints.txt ".[cluster,postgres]" \
    && NUMBA_CACHE_DIR=/opt/stopwise/cache /opt/stopwise/bin/stopwise compile --portable

FROM ${BASE_IMAGE}
# Any user may keep jobs in /data. Where /tmp is read-only, Python puts its temporary files there too.
RUN useradd --uid 10001 --no-log-init --no-create-home stopwise && install -d -m 1777 -o stopwise -g stopwise /data
COPY --from=build /opt/stopwise /opt/stopwise
ENV PATH=/opt/stopwise/bin:$PATH \
    NUMBA_CACHE_DIR=/opt/stopwise/cache \
    STOPWISE_HOST=0.0.0.0 \
    STOPWISE_PORT=8000 \
    STOPWISE_DATABASE=sqlite:////data/jobs.db
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=20s CMD ["python", "-c", \
    "import httpx, os; httpx.get(f'http://127.0.0.1:{os.environ[\"STOPWISE_PORT\"]}/readyz', trust_env=False).raise_for_status()"]
CMD ["stopwise", "serve"]
