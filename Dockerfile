FROM rust:1.95-slim-trixie AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/src/target \
    cargo install --locked --path server --root /out --target-dir /src/target

FROM debian:trixie-slim
# wget is for the health check.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates wget \
    && rm -rf /var/lib/apt/lists/* \
    && install --directory --owner 10001 --group 10001 /data
COPY --from=build /out/bin/flakescope /usr/local/bin/flakescope
USER 10001:10001
WORKDIR /data
ENV FLAKESCOPE_LISTEN=0.0.0.0:8080 FLAKESCOPE_LOG_FORMAT=json
EXPOSE 8080
HEALTHCHECK --interval=15s --timeout=5s --start-period=2m \
    CMD ["wget", "--quiet", "--no-proxy", "--output-document=/dev/null", "http://127.0.0.1:8080/readyz"]
ENTRYPOINT ["flakescope"]
CMD ["serve"]
