#!/bin/bash
# Installs what building and running kiln needs on Debian 12, with --tests what testing it needs, and with
# --bench the peers that it is measured beside.
# Whatever is there already is left alone. On another distribution, it says what is missing.
set -euo pipefail
source "$(dirname "$0")/packages.sh"

packages=(build-essential ca-certificates curl python3-venv llvm-22-dev libmlir-22-dev libclang-22-dev
  liblld-22-dev libzstd-dev zlib1g-dev rocm-device-libs spirv-tools)
if [[ ${1-} == --tests ]]; then
  packages+=(clang-22 git lld-22 llvm-22 llvm-22-tools mlir-22-tools libomp5-19 libvulkan1 mesa-vulkan-drivers qemu-user)
  # For the status page.
  packages+=(chromium chromium-driver)
elif [[ ${1-} == --bench ]]; then
  packages+=(b3sum ccache sccache)
fi

from_debian "${packages[@]}"

# Debian 12's own Rust is too old.
PATH=$PATH:$HOME/.cargo/bin
if ! command -v cargo >/dev/null; then
  echo "installing Rust with rustup"
  curl --fail --silent --show-error https://sh.rustup.rs | sh -s -- -y --no-modify-path
fi
rust=$(cargo --version | cut -d ' ' -f 2)
printf '%s\n' 1.95 "$rust" | sort --version-sort --check=quiet ||
  fail "kiln needs Rust 1.95 or later, and $(command -v cargo) is $rust; run rustup update, or remove it"

# Tools from their makers' own wheels. Workers look in $data.
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT

# from_wheel PROGRAM PIP_ARGUMENT...
from_wheel() {
  [[ ! -x $data/$1 ]] || return 0
  echo "installing ${*: -1} in $data"
  [[ -x $scratch/bin/pip ]] || python3 -m venv "$scratch"
  "$scratch/bin/pip" install --quiet --no-deps --no-compile --upgrade --target "$data" "${@:2}"
}

from_wheel nvidia/cuda_nvcc/bin/ptxas nvidia-cuda-nvcc-cu12==12.9.86
# This program needs no Python, and is the same in the wheel for each.
from_wheel torch_mlir/_mlir_libs/torch-mlir-opt --python-version 3.12 torch-mlir==20261001
