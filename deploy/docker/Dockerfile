# From the repository's root:
#   docker build -f deploy/docker/Dockerfile -t kiln .                        a node that compiles
#   docker build -f deploy/docker/Dockerfile -t kiln-cache --target cache .   a cache-only node, without a worker
ARG BASE=debian:12-slim
ARG BUILDER=rust:1.95-bookworm

FROM $BUILDER AS build
WORKDIR /source
# Alone first, so that a change to the source does not install LLVM again.
COPY scripts/setup.sh scripts/packages.sh scripts/
RUN XDG_DATA_HOME=/out scripts/setup.sh
COPY . .
RUN XDG_DATA_HOME=/out make deb && cp target/deb/*.deb target/release/kiln target/release/kilnd /out/kiln/

FROM $BASE AS common
# curl is for health checks. The user has a fixed number, as Kubernetes needs one to see that it is not root.
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates curl \
 && rm -rf /var/lib/apt/lists/* \
 && groupadd --gid 10001 kiln \
 && useradd --uid 10001 --gid kiln --no-create-home --home-dir /nonexistent --shell /usr/sbin/nologin kiln \
 && install -d -m 700 -o kiln -g kiln /var/cache/kiln /var/lib/kiln
ENV KILN_DIR=/var/cache/kiln
# By convention: --listen, --http, --cache-http and --cache-redis.
EXPOSE 7070 7071 7072 7073
ENTRYPOINT ["kilnd"]

FROM common AS cache
COPY --from=build /out/kiln/kiln /out/kiln/kilnd /usr/bin/
ENV KILN_WORKERS=0
USER 10001:10001
VOLUME /var/cache/kiln

FROM common AS compile
RUN --mount=from=build,source=/out/kiln,target=/packages \
    apt-get update \
 && apt-get install --yes --no-install-recommends /packages/kiln_*.deb \
 && rm -rf /var/lib/apt/lists/*
# ptxas and libdevice, which are under NVIDIA's licence.
COPY --from=build /out/kiln/nvidia/cuda_nvcc /usr/local/cuda
COPY --from=build /out/kiln/torch_mlir/_mlir_libs/torch-mlir-opt /usr/libexec/kiln/
ENV KILN_TORCH_MLIR_OPT=/usr/libexec/kiln/torch-mlir-opt
USER 10001:10001
VOLUME /var/cache/kiln
