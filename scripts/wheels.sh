#!/bin/bash
# wheels.sh ARCHITECTURE...: builds kiln for glibc 2.28 into target/portable/ARCHITECTURE, and its wheels into
# target/wheels. x86_64 gets all of it, and aarch64 the client.
set -euo pipefail
umask 022
source "$(dirname "$0")/packages.sh"
cd "$scripts/.."

portable=$PWD/target/portable wheels=$PWD/target/wheels
[[ $(uname -m) == x86_64 ]] || fail "the wheels are built on x86-64"
ensure "$data/wheel-tools" from_pypi cargo-zigbuild==0.24.1 maturin==1.17.3 ziglang==0.17.1
PATH=$data/wheel-tools/bin:$PATH
# LLVM's archives use GCC's C++ library, and zig has another.
export CXX_x86_64_unknown_linux_gnu=g++

# cargo_build ARGUMENT... and wheel FOLDER each keep a cargo folder, since they link through different scripts.
cargo_build() {
  cargo-zigbuild zigbuild --release --locked --target "$triple.2.28" --target-dir "$portable/cargo" "$@"
}

# maturin refuses a wheel that needs more than manylinux_2_28 has.
wheel() {
  (cd "$1" && maturin build --release --locked --zig --target "$triple" --target-dir "$portable/maturin" \
    --compatibility manylinux_2_28 --auditwheel check --out "$wheels")
}

# install_as_data NAME MAKE_TARGET...: what those targets install, as the data of a wheel.
install_as_data() {
  rm -rf "$portable/$1.data"
  make --silent --assume-old=release "${@:2}" BINARIES="$binaries" DESTDIR="$portable/$1.data" PREFIX=/data
  mkdir "$portable/$1.data/scripts"
}

client() {
  cp "$portable/cargo/$triple/release"/{kiln,libkiln_runtime.so} "$binaries"
  # maturin builds this one, and puts it in the package.
  touch "$binaries/libkiln_python.so"
  install_as_data client install-client install-docs
  mv "$portable"/client.data/{data/bin/kiln,scripts}
  rm "$portable/client.data/data/lib/libkiln_python.so"
  wheel client/python
  cp "$portable/maturin/$triple/release/libkiln_python.so" "$binaries"
}

server() {
  cp "$portable/cargo/$triple/release/kilnd" "$binaries"
  install_as_data server install-licenses
  cp "$binaries/kilnd" "$portable/server.data/scripts"
  wheel deploy/wheel
  cp "$portable/maturin/$triple/release/kiln-worker" "$binaries"
}

# This generates the package's messages, with a protoc that is old enough for every protobuf that it allows.
pip wheel --quiet --disable-pip-version-check --no-deps --wheel-dir "$portable/pure" ./client/python

for architecture in "$@"; do
  triple=$architecture-unknown-linux-gnu binaries=$portable/$architecture
  rm -rf "$binaries" "$wheels"/*_"$architecture".whl
  mkdir -p "$binaries"
  case $architecture in
  x86_64)
    cargo_build --package kiln --package kiln-runtime-c --package kiln-daemon
    client
    server
    ;;
  aarch64)
    # Rust's library for it is built from source, so that this needs no rustup and changes no toolchain of the user's.
    ensure "$data/rust" from_conda_forge rust=1.95.0 rust-src=1.95.0
    (
      export PATH=$data/rust/bin:$PATH RUSTC_BOOTSTRAP=1 CARGO_UNSTABLE_BUILD_STD=std
      cargo_build --package kiln --package kiln-runtime-c
      client
    )
    ;;
  *) fail "there are wheels for x86_64 and aarch64, but not for $architecture" ;;
  esac
done
