#!/bin/bash
# Installs what building and running kiln needs on Debian 12, with --tests what testing it needs, and with
# --bench the peers that it is measured beside.
# Whatever is there already is left alone. Only apt runs as root.
set -euo pipefail

packages=(build-essential ca-certificates curl python3-venv llvm-22-dev libmlir-22-dev libclang-22-dev
  liblld-22-dev libzstd-dev zlib1g-dev rocm-device-libs spirv-tools)
if [[ ${1-} == --tests ]]; then
  packages+=(clang-22 lld-22 llvm-22 mlir-22-tools libvulkan1 mesa-vulkan-drivers qemu-user)
  # For the status page.
  packages+=(chromium chromium-driver)
elif [[ ${1-} == --bench ]]; then
  packages+=(b3sum ccache sccache)
fi

missing=()
for package in "${packages[@]}"; do
  [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
done
if ((${#missing[@]})); then
  echo "installing ${missing[*]}"
  as_root=(env DEBIAN_FRONTEND=noninteractive)
  ((EUID == 0)) || as_root=(sudo "${as_root[@]}")
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" apt-get install -qq --yes --no-install-recommends "${missing[@]}"
fi

# Debian 12's own Rust is too old.
if ! PATH=$PATH:$HOME/.cargo/bin command -v cargo >/dev/null; then
  echo "installing Rust with rustup"
  curl --fail --silent --show-error https://sh.rustup.rs | sh -s -- -y --no-modify-path
fi

# Tools from their makers' own wheels. Workers look in this folder.
data=${XDG_DATA_HOME:-$HOME/.local/share}/kiln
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
# The wheel is for a newer Python than Debian's, and this program in it needs none.
from_wheel torch_mlir/_mlir_libs/torch-mlir-opt --python-version 3.12 torch-mlir==20261001
