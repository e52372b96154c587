#!/bin/bash
# ask.sh KILN: prints the daemon's toolchains, and leaves beside KILN what compile.sh needs to reach that daemon.
set -euo pipefail
kiln=$1

# These go in a file and not in the actions' environment, which Bazel hashes and logs: another
# server with the same toolchain should rebuild nothing, and a token is a secret.
(
  umask 077
  for name in "${!KILN_@}" "${!XDG_@}" "${!CUDA_@}" "${!ROCM_@}" "${!SSL_CERT_@}" HOME PATH \
    VIRTUAL_ENV CONDA_PREFIX LD_LIBRARY_PATH; do
    [[ ! -v $name ]] || printf 'export %s=%q\n' "$name" "${!name}"
  done >"${kiln%/*}/environment"
)

source "${0%/*}/run.sh"
run_kiln targets --json
