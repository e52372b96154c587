#!/bin/bash
# Installs the tools with which `make check-deploy` checks deploy/, from Debian and conda-forge. Those that
# would start a service, or that Debian lacks, go to ~/.local/share/kiln/deploy-tools.
set -euo pipefail
source "$(dirname "$0")/packages.sh"

from_debian buildah debootstrap lintian python3-seccomp systemd

with_prometheus() {
  from_conda_forge "$@"
  (cd "$1" && apt-get -qq -o APT::Sandbox::User="$(id -un)" download prometheus)
  dpkg-deb --fsys-tarfile "$1"/prometheus_*.deb | tar -x -C "$1" --strip-components=2 ./usr/bin/{prometheus,promtool}
  rm "$1"/prometheus_*.deb
}

ensure "$data/deploy-tools" with_prometheus \
  docker-compose=5.5.1 etcd=3.4.16 kubernetes-client=1.34.3 kubernetes-helm=4.2.0 kubernetes-server=1.34.3
# The root file system in which the wheels are tried: the C and C++ libraries of RHEL 8, and a Python.
ensure "$data/old-system" from_conda_forge sysroot_linux-64=2.28 libstdcxx-ng=8 libgcc-ng=8 zlib=1.2.11
ensure "$data/old-python" from_conda_forge python=3.12
ensure "$data/auditwheel" from_pypi auditwheel==6.8.2
