# The daemon in a container: see docs/daemon.md. From the top folder:
#
#   docker build -f deploy/Dockerfile -t batchd .
#
# For CPUs alone, add --build-arg BASE=debian:bookworm-slim --build-arg WITH_CUDA=0.

# The runtime image has cuBLAS. The container toolkit brings the driver.
ARG BASE=nvidia/cuda:12.9.1-runtime-ubuntu24.04

FROM golang:1.26-bookworm AS build
ARG WITH_CUDA=1
# pip brings NVIDIA's compiler, and npm Swift's grammar.
RUN apt-get update && apt-get install -y --no-install-recommends npm python3-pip
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN make swift install PREFIX=/out WITH_CUDA=${WITH_CUDA}

FROM ${BASE}
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates git tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home batchd \
    && install -d -o batchd /data /var/lib/batchd /var/cache/batchd
COPY --from=build /out/ /usr/local/
ENV BATCHD_CACHE=/var/cache/batchd HF_HOME=/var/cache/batchd/huggingface
USER batchd
VOLUME ["/var/lib/batchd", "/var/cache/batchd"]
EXPOSE 8080
# tini reaps what a cancelled git leaves behind. The daemon needs BATCHD_TOKEN to listen on this address.
ENTRYPOINT ["tini", "--", "batchd", "serve", "--listen", "0.0.0.0:8080", "--data-dir", "/var/lib/batchd"]
CMD ["--root", "/data"]
