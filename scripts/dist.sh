#!/bin/bash
# dist.sh ARCHITECTURE...: packs what wheels.sh has built as archives in target/dist, and prints their paths.
set -euo pipefail
umask 022
cd "$(dirname "$0")/.."

version=$(cargo pkgid --package kiln)
rm -rf target/dist
mkdir target/dist
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT

for architecture in "$@"; do
  binaries=target/portable/$architecture name=kiln-${version##*[#@]}-$architecture-linux
  parts=(install-client install-docs)
  [[ ! -e $binaries/kilnd ]] || parts+=(install install-licenses)
  make --silent --assume-old=release "${parts[@]}" BINARIES="$binaries" DESTDIR="$work" PREFIX="/$name"
  tar --create --gzip --sort=name --owner=0 --group=0 --file "target/dist/$name.tar.gz" --directory "$work" "$name"
  echo "target/dist/$name.tar.gz"
done
