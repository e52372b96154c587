#!/bin/bash
# Installs the servers that the fleet's tests and demo run: nats-server and MinIO.
# They go to ~/.local/share/kiln/bin. One that is there already is left alone.
set -euo pipefail
source "$(dirname "$0")/packages.sh"

minio_version=2025.01.20.14.49.07
mkdir -p "$data/bin"
work=$(mktemp -d "$data/download.XXXXXX")
trap 'rm -rf "$work"' EXIT

# apt with lists of its own, so that the system's sources stay as they are.
private_apt() {
    apt-get -qq -o Dir::Etc::sourcelist="$work/sources.list" -o Dir::Etc::sourceparts=/dev/null \
        -o Dir::State::lists="$work/lists" -o Dir::Cache="$work/cache" -o APT::Sandbox::User="$(id -un)" "$@"
}

# install_nats SUITE NAME: the nats-server of that Debian release, as bin/NAME.
install_nats() {
    # shellcheck disable=SC2016 # apt expands this.
    mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' 'Release: bookworm' 2>/dev/null | sed -n 1p) || true
    [ -n "$mirror" ] || fail "apt has no source for Debian 12; put the nats-server of Debian $1 in $data/bin/$2"
    # Early keyrings of Debian 12 lack the key of 13.
    [ -e /usr/share/keyrings/debian-archive-trixie-automatic.gpg ] ||
        { apt_as_root update && apt_as_root install --yes debian-archive-keyring; }
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $1 main" >"$work/sources.list"
    mkdir -p "$work/lists/partial" "$work/cache" "$work/$1"
    private_apt update
    (cd "$work/$1" && private_apt download nats-server && dpkg-deb -x nats-server_*.deb .)
    mv "$work/$1/usr/sbin/nats-server" "$data/bin/$2"
}

# Debian has no S3 server that is small enough to start for each test.
install_minio() {
    from_conda_forge "$work/minio" "minio-server=$minio_version"
    mv "$work/minio/bin/minio" "$data/bin/minio"
}

# The tests make certificates with one, and get restricted credentials with the other.
from_debian openssl curl
# Debian 13's NATS runs on Debian 12. Debian 12's own is only here to be refused by kilnd.
[ -x "$data/bin/nats-server" ] || install_nats trixie nats-server
[ -x "$data/bin/nats-server-2.9" ] || install_nats bookworm nats-server-2.9
# From 2.11 on, a cluster reports a lost race in another way. Only Debian 14 has such a release.
[ -x "$data/bin/nats-server-new" ] || install_nats forky nats-server-new
[ -x "$data/bin/minio" ] || install_minio
"$data/bin/nats-server" --version
"$data/bin/minio" --version | sed -n 1p
