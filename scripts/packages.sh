# shellcheck shell=bash
# How the set-up scripts get packages. They source this. Only apt runs as root.

scripts=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
data=${XDG_DATA_HOME:-$HOME/.local/share}/kiln

fail() {
  printf '%s\n' "$0: $1" "${@:2}" >&2
  exit 1
}

in_llvm() {
  [[ -e $("${LLVM_CONFIG:-llvm-config-22}" --libdir)/$1 ]]
}

in_gcc() {
  [[ $(g++ -print-file-name="$1") == /* ]]
}

# What a package of Debian's is there for, and a command that finds the same on another distribution.
declare -A purposes=(
  [build-essential]='GCC, with g++ and a static libstdc++|in_gcc libstdc++.a'
  [ca-certificates]='root certificates|test -d /etc/ssl/certs'
  [python3-venv]='Python 3.11 or later, with venv|python3 -c "import ensurepip, tomllib"'
  [llvm-22-dev]="LLVM 22's headers and static libraries; LLVM_CONFIG names its llvm-config|in_llvm libLLVMCore.a"
  [libmlir-22-dev]="MLIR 22's headers and static libraries, beside LLVM's|in_llvm libMLIRIR.a"
  [liblld-22-dev]="lld 22's headers and static libraries, beside LLVM's|in_llvm liblldELF.a"
  [libclang-22-dev]="libclang, beside LLVM's libraries|in_llvm libclang.so"
  [libzstd-dev]='a static libzstd|in_gcc libzstd.a'
  [zlib1g-dev]='a static zlib|in_gcc libz.a'
  [spirv-tools]="SPIRV-Tools' headers and static libraries|in_gcc libSPIRV-Tools.a"
  [rocm-device-libs]="AMD's ocml.bc and ockl.bc; ROCM_DEVICE_LIB_PATH names their folder|test -f \"\${ROCM_DEVICE_LIB_PATH-}/ocml.bc\""
)

# A package that is not in that table is taken to have a program of its own name.
is_there() {
  local purpose=${purposes[$1]-"|command -v $1"}
  if command -v dpkg-query >/dev/null; then
    [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$1" 2>/dev/null) != installed ]] || return 0
    ! is_debian_12 || return 1
  fi
  eval "${purpose#*|}" &>/dev/null
}

distribution() {
  # shellcheck source=/dev/null
  (source /etc/os-release && echo "${!1-}") 2>/dev/null
}

is_debian_12() {
  [[ $(distribution ID)-$(distribution VERSION_ID) == debian-12 ]]
}

# lacking WHY PACKAGE...
lacking() {
  local lines=() package purpose
  for package in "${@:2}"; do
    purpose=${purposes[$package]-}
    lines+=("  $package${purpose:+: ${purpose%%|*}}")
  done
  fail "$1 These are missing, by their names in Debian 12:" "${lines[@]}" \
    "To use kiln without building it, see docs/installing.md."
}

apt_as_root() {
  local command=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 "$@")
  if ((EUID == 0)); then "${command[@]}"; else sudo "${command[@]}"; fi
}

from_debian() {
  local missing=() unknown=() package
  for package in "$@"; do
    is_there "$package" || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  local stranger
  stranger="set-up knows Debian 12, and this is $(distribution PRETTY_NAME || echo another system)."
  command -v apt-get >/dev/null || lacking "$stranger" "${missing[@]}"
  ((EUID == 0)) || command -v sudo >/dev/null || lacking "installing packages takes root or sudo." "${missing[@]}"
  apt_as_root update
  for package in "${missing[@]}"; do
    apt-cache show "$package" 2>/dev/null | grep '^Filename:' >/dev/null || unknown+=("$package")
  done
  if ((${#unknown[@]})); then
    ! is_debian_12 || stranger="apt's sources lack some packages. LLVM 22 is in the suite bookworm-security."
    lacking "$stranger" "${unknown[@]}"
  fi
  echo "installing ${missing[*]}"
  apt_as_root install --yes --no-install-recommends "${missing[@]}"
}

# ensure FOLDER INSTALLER REQUIREMENT...: calls the installer, unless the folder holds just these.
ensure() {
  [[ $(cat "$1/.installed" 2>/dev/null) != "${*:3}" ]] || return 0
  echo "installing ${*:3} in $1"
  rm -rf "$1"
  "$2" "$1" "${@:3}"
  echo "${*:3}" >"$1/.installed"
}

# The installers take a folder, and what is to go in it.
from_pypi() {
  python3 -m venv "$1"
  "$1/bin/pip" install --quiet --disable-pip-version-check "${@:2}"
}

from_conda_forge() {
  ensure "$data/rattler" from_pypi py-rattler==0.30.0
  "$data/rattler/bin/python" "$scripts/conda_forge.py" "$@"
}
