# The last stage, which is the default, holds the binary that `scripts/release` left in dist/.
# `--target from-source` compiles it instead.
ARG BASE=gcr.io/distroless/cc-debian12

FROM ${BASE} AS base
USER 10001:10001
WORKDIR /data
ENV FLAKESCOPE_LISTEN=0.0.0.0:8080 FLAKESCOPE_LOG_FORMAT=json
EXPOSE 8080
HEALTHCHECK --interval=15s --timeout=5s --start-period=2m CMD ["/usr/local/bin/flakescope", "ready"]
ENTRYPOINT ["/usr/local/bin/flakescope"]
CMD ["serve"]

FROM docker.io/library/rust:1.95-slim-bookworm AS compiler
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/src/target \
    cargo install --locked --path server --root /out --target-dir /src/target

FROM base AS from-source
COPY --from=compiler /out/bin/flakescope /usr/local/bin/flakescope

FROM base
ARG TARGETARCH
COPY --chmod=755 dist/linux-${TARGETARCH}/flakescope /usr/local/bin/flakescope
