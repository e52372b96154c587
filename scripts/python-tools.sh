#!/bin/bash
# Installs what the tests in client/python and tests/models need, all under target/: the package itself, three releases of
# Triton, two of CuPy, IREE's compiler, and the frameworks that make models. What is there and up to date is left alone.
set -euo pipefail
source "$(dirname "$0")/packages.sh"
cd "$(dirname "$0")/.."

tools=target/python
libraries=(blake3==1.0.12 grpclib==0.4.9 pyfastcdc==0.3.1)

# pip_install VENV STAMP REQUIREMENT...: installs them, unless that was last done with the same STAMP.
pip_install() {
  local venv=$1 stamp="$2 ${*:3}"
  [[ $(cat "$venv/.kiln-tools" 2>/dev/null) != "$stamp" ]] || return 0
  echo "installing ${*:3} in $venv"
  [[ -x $venv/bin/pip ]] || python3 -m venv "$venv"
  # pip would keep an older build that has the same version.
  rm -rf "$venv"/lib/python*/site-packages/kiln{,-*.dist-info,_compile-*.dist-info}
  "$venv/bin/pip" install --quiet --disable-pip-version-check "${@:3}"
  echo "$stamp" >"$venv/.kiln-tools"
}

fingerprint() {
  cat "$@" | sha256sum | cut -c 1-16
}

# For pytest and mypy, in place. This also generates the messages in client/python/src/kiln/v1.
build=(client/python/{pyproject.toml,hatch_build.py} proto/kiln/v1/*.proto)
[[ -d client/python/src/kiln/v1 ]] || rm -f target/venv/.kiln-tools
pip_install target/venv "$(fingerprint "${build[@]}")" --editable client/python "${libraries[@]}" \
  protobuf==7.37.1 types-protobuf==7.37.0.20261218

# Triton gets the package as users do, once with the oldest protobuf that it allows.
package=$(fingerprint "${build[@]}" client/python/src/kiln/*.py)
# 3.3 is the last without `triton.knobs`.
pip_install $tools/triton-3.3 "$package" ./client/python "${libraries[@]}" protobuf==7.37.1 triton==3.3.1
pip_install $tools/triton-3.6 "$package" ./client/python "${libraries[@]}" protobuf==4.25.8 triton==3.6.0
pip_install $tools/triton-3.9 "$package" ./client/python "${libraries[@]}" protobuf==7.37.1 triton==3.9.0
# The last JAX for Debian's Python. Its key covers the path of its cache folder, which 0.12's does not.
pip_install $tools/jax-0.10 "$package" ./client/python "${libraries[@]}" protobuf==7.37.1 jax==0.10.2 jaxlib==0.10.2
# 14.1 is the first whose cache can be replaced. NVRTC compiles without a GPU.
for cupy in 14.1.0 14.3.0; do
  pip_install "$tools/cupy-${cupy%.*}" "$package" ./client/python "${libraries[@]}" protobuf==7.37.1 "cupy-cuda12x==$cupy" \
    nvidia-cuda-nvrtc-cu12==12.9.86 nvidia-cuda-runtime-cu12==12.9.79
done
pip_install $tools/iree "" iree-base-compiler==3.14.0

# These need a newer Python than Debian's. conda-forge's PyTorch comes without CUDA.
[[ -x $tools/models/bin/pip ]] || from_conda_forge $tools/models python=3.13 pip pytorch-cpu=2.10.0
pip_install $tools/models "$package" ./client/python "${libraries[@]}" jax==0.12.2 jaxlib==0.12.2 \
  iree-base-runtime==3.14.0 numpy==2.5.5 onnx==1.24.0 onnxruntime==1.32.0 torch-mlir==20261001 $(grep ^pytest scripts/requirements.txt)
