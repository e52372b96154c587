#!/bin/bash
# Installs the stock clients that tests/caches runs, and with --bench the servers and load generators that bench/caches
# measures kiln beside. Bazel, PyTorch and Triton come from build-tools.sh and python-tools.sh.
# What is there and up to date is left alone.
set -euo pipefail
source "$(dirname "$0")/packages.sh"
cd "$(dirname "$0")/.."

tools=$PWD/target/cache-clients
mkdir -p "$tools"
work=$(mktemp -d "$tools/download.XXXXXX")
trap 'rm -rf "$work"' EXIT

# A folder for PYTHONPATH, so that one PyTorch runs with several releases of a library.
as_library() {
  target/venv/bin/pip install --quiet --disable-pip-version-check --target "$@"
}

# Installing a server's package would start it as a service of the system.
unpacked_from_debian() {
  apt_as_root update
  (cd "$work" && apt-get -qq -o APT::Sandbox::User="$(id -un)" download "$2")
  dpkg-deb -x "$work/$2"_*.deb "$1"
}

# Debian's ccache and conda-forge's spell their keys differently. Debian's sccache has no WebDAV.
from_debian ccache g++
ensure "$tools/compilers" from_conda_forge ccache=4.14 sccache=0.11.0
# 7 speaks RESP2 and waits for ever; 8 speaks RESP3 and gives up after 5 seconds.
ensure "$tools/redis-7" as_library redis==7.4.1
ensure "$tools/redis-8" as_library redis==8.2.1
ensure "$tools/numba" from_pypi numba==0.68.1

if [[ ${1-} == --bench ]]; then
  from_debian time wrk redis-tools libpcre2-8-0
  # One program is both, by the name that it is called with. The server's package adds only this link and a service.
  ln -sf /usr/bin/redis-check-rdb "$tools/redis-server"
  ensure "$tools/nginx" unpacked_from_debian nginx
fi
