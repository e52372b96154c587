#!/bin/bash
# Installs the stock clients that tests/caches runs, and with --bench the servers and load generators that bench/caches
# measures kiln beside. Bazel, PyTorch and Triton come from build-tools.sh and python-tools.sh.
# What is there and up to date is left alone. Only apt runs as root.
set -euo pipefail
cd "$(dirname "$0")/.."

tools=$PWD/target/cache-clients
mkdir -p "$tools"
work=$(mktemp -d "$tools/download.XXXXXX")
trap 'rm -rf "$work"' EXIT

apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
((EUID == 0)) || apt=(sudo "${apt[@]}")

from_debian() {
  local missing=() package
  for package in "$@"; do
    [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  echo "installing ${missing[*]}"
  "${apt[@]}" update
  "${apt[@]}" install --yes --no-install-recommends "${missing[@]}"
}

# ensure FOLDER INSTALLER REQUIREMENT...: calls the installer, unless the folder holds just these.
ensure() {
  local folder=$tools/$1
  [[ $(cat "$folder/.installed" 2>/dev/null) != "${*:3}" ]] || return 0
  echo "installing ${*:3} in $folder"
  rm -rf "$folder"
  "$2" "$folder" "${@:3}"
  echo "${*:3}" >"$folder/.installed"
}

from_conda_forge() {
  local conda
  conda=$(command -v micromamba || command -v mamba || command -v conda) || {
    echo "$0: ${*:2} come from conda-forge; install micromamba or conda" >&2
    exit 1
  }
  MAMBA_ROOT_PREFIX=$work/root CONDA_PKGS_DIRS=$work/packages \
    "$conda" create -q -y -p "$1" --override-channels -c conda-forge "${@:2}" >/dev/null
}

# A folder for PYTHONPATH, so that one PyTorch runs with several releases of a library.
as_library() {
  target/venv/bin/pip install --quiet --disable-pip-version-check --target "$@"
}

as_environment() {
  python3 -m venv "$1"
  "$1/bin/pip" install --quiet --disable-pip-version-check "${@:2}"
}

# Installing a server's package would start it as a service of the system.
unpacked_from_debian() {
  "${apt[@]}" update
  (cd "$work" && apt-get -qq -o APT::Sandbox::User="$(id -un)" download "$2")
  dpkg-deb -x "$work/$2"_*.deb "$1"
}

# Debian's ccache and conda-forge's spell their keys differently. Debian's sccache has no WebDAV.
from_debian ccache g++
ensure compilers from_conda_forge ccache=4.14 sccache=0.11.0
# 7 speaks RESP2 and waits for ever; 8 speaks RESP3 and gives up after 5 seconds.
ensure redis-7 as_library redis==7.4.1
ensure redis-8 as_library redis==8.2.1
ensure numba as_environment numba==0.68.1

if [[ ${1-} == --bench ]]; then
  from_debian time wrk redis-tools libpcre2-8-0
  # One program is both, by the name that it is called with. The server's package adds only this link and a service.
  ln -sf /usr/bin/redis-check-rdb "$tools/redis-server"
  ensure nginx unpacked_from_debian nginx
fi
