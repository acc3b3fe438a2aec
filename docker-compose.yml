# flakescope on PostgreSQL. It needs flakescope.toml beside this file, and POSTGRES_PASSWORD in the environment.
services:
  flakescope:
    build: .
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
    volumes:
      - type: bind
        source: ./flakescope.toml
        target: /etc/flakescope.toml
        read_only: true
    healthcheck:
      test: [CMD, wget, --quiet, --no-proxy, --output-document=/dev/null, "http://127.0.0.1:8080/readyz"]
      interval: 15s
      timeout: 5s
      start_period: 2m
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

volumes:
  postgres:
