# flakescope on PostgreSQL. It needs flakescope.toml beside this file, and POSTGRES_PASSWORD in the environment.
x-s3-key: &s3-key
  AWS_ACCESS_KEY_ID: ${AWS_ACCESS_KEY_ID:-}
  AWS_SECRET_ACCESS_KEY: ${AWS_SECRET_ACCESS_KEY:-}
  AWS_REGION: ${AWS_REGION:-us-east-1}

services:
  flakescope:
    build: { context: ., target: from-source }
    restart: unless-stopped
    depends_on:
      postgres:
        condition: service_healthy
    ports:
      - "127.0.0.1:8080:8080"
    environment:
      FLAKESCOPE_DB: postgres://flakescope@postgres/flakescope
      FLAKESCOPE_CONFIG: /etc/flakescope.toml
      PGPASSWORD: ${POSTGRES_PASSWORD:?set it to a new password}
      FLAKESCOPE_TOKEN: ${FLAKESCOPE_TOKEN:-}
      FLAKESCOPE_READ_TOKEN: ${FLAKESCOPE_READ_TOKEN:-}
      GITHUB_TOKEN: ${GITHUB_TOKEN:-}
      GITHUB_WEBHOOK_SECRET: ${GITHUB_WEBHOOK_SECRET:-}
      AWS_ENDPOINT_URL: ${AWS_ENDPOINT_URL:-}
      <<: *s3-key
    volumes:
      - type: bind
        source: ./flakescope.toml
        target: /etc/flakescope.toml
        read_only: true
    # Requests, and then background work, each get 10 seconds.
    stop_grace_period: 25s
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: flakescope
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it to a new password}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, because the server that initialises the volume listens on a socket alone.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=flakescope]
      interval: 5s
      timeout: 3s
      retries: 20

  # These two are for the archive: see examples/archive.
  seaweedfs:
    profiles: [archive]
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    command: [server, -dir=/data, -s3, -master.telemetry=false]
    environment: *s3-key
    volumes:
      - archive:/data

  trino:
    profiles: [archive]
    image: trinodb/trino:434
    restart: unless-stopped
    environment: *s3-key
    volumes:
      - ./examples/archive/hive.properties:/etc/trino/catalog/hive.properties:ro

volumes:
  postgres:
  archive:
