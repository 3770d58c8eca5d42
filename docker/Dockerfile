# From the repository's root:
#   docker build -f docker/Dockerfile -t learnd .
#   docker run -e LEARND_API_KEY -p 127.0.0.1:8080:8080 -v learnd:/data learnd

# Both stages are Debian 12, so the binary meets the C library that it was linked against.
FROM rust:1.100-bookworm AS build
WORKDIR /build
COPY Cargo.toml Cargo.lock README.md openapi.yaml ./
COPY config config
COPY src src
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/build/target \
    cargo build --release --locked \
    && install -s target/release/learnd /learnd \
    && mkdir /data

FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /learnd /usr/local/bin/learnd
# A new volume takes its owner from this folder.
COPY --from=build --chown=65532:65532 /data /data
# A number, so that Kubernetes can check runAsNonRoot.
USER 65532:65532
# This is not a loopback address, so the server will not start without LEARND_API_KEY.
ENV LEARND_LISTEN=0.0.0.0:8080 LEARND_DATA_DIR=/data
VOLUME /data
EXPOSE 8080
ENTRYPOINT ["/usr/local/bin/learnd"]
CMD ["serve"]
