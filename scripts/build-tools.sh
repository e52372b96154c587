#!/bin/bash
# Installs what tests/builds runs: CMake, Ninja and Make from Debian, and Bazel from conda-forge.
# Bazel goes to ~/.local/share/kiln. Whatever is there already is left alone.
set -euo pipefail
source "$(dirname "$0")/packages.sh"

# The cross compiler is clang with lld, and these are its libraries.
from_debian cmake ninja-build make g++ libc6-dev-arm64-cross libgcc-12-dev-arm64-cross

version=$(<"$scripts/../examples/bazel/.bazelversion")
home=$data/bazel-$version
# The package would accept a newer Java than this Bazel was made for.
ensure "$home" from_conda_forge "bazel=$version" openjdk=21

# The package's own launcher splits arguments at spaces, and leaves finding Java to an activated environment.
# Bazel's helper programs find their libraries only when they are unpacked in share/bazel.
mkdir -p "$data/bin"
printf '#!/bin/bash\nJAVA_HOME=%q exec %q --output_user_root=%q "$@"\n' \
  "$home/lib/jvm" "$home/bin/bazel-real" "$home/share/bazel" >"$data/bin/bazel.new"
chmod +x "$data/bin/bazel.new"
mv "$data/bin/bazel.new" "$data/bin/bazel"
cmake --version | sed -n 1p
"$home/bin/bazel-real" --version
