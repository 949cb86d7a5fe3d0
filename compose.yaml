# Stopwise with PostgreSQL and a Dask cluster; see docs/operations/service.md.
# Whoever reaches a Dask scheduler can run code on it, so only the service joins both networks.
name: stopwise

x-dask: &dask
  build: .
  init: true
  restart: unless-stopped
  networks: [backend]
  healthcheck: {disable: true}

services:
  stopwise:
    build: .
    init: true
    restart: unless-stopped
    stop_grace_period: 30s
    networks: [default, backend]
    ports: ["127.0.0.1:8000:8000"]
    environment:
      STOPWISE_API_KEYS: ${STOPWISE_API_KEYS:?Set it to one or more keys, with commas between}
      STOPWISE_DATABASE: postgresql://stopwise@postgres/stopwise
      STOPWISE_SCHEDULER: tcp://scheduler:8786
      PGPASSWORD: ${POSTGRES_PASSWORD:?Set it to a password for the database}
    depends_on:
      postgres: {condition: service_healthy}
      scheduler: {condition: service_started}

  postgres:
    image: postgres:15
    restart: unless-stopped
    networks: [backend]
    volumes: ["postgres:/var/lib/postgresql/data"]
    environment:
      POSTGRES_USER: stopwise
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, stopwise]
      interval: 2s
      retries: 30

  scheduler:
    <<: *dask
    command: [dask, scheduler, --no-dashboard]

  worker:
    <<: *dask
    command: [dask, worker, "tcp://scheduler:8786", --nthreads, "1", --no-dashboard,
      --preload, stopwise_service.engines.worker]
    environment:
      MALLOC_TRIM_THRESHOLD_: "67108864"
      MALLOC_MMAP_THRESHOLD_: "33554432"
    deploy: {replicas: 2}

networks:
  backend: {internal: true}

volumes:
  postgres:
