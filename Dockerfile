# Untested: the project's tests run without a Docker engine.
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo install --locked --path . --features all-drivers --root /out

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home medalist
COPY --from=build /out/bin/medalist /usr/local/bin/
USER medalist
WORKDIR /project
ENTRYPOINT ["medalist"]
