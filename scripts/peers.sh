#!/usr/bin/env bash
# Installs the peers (PyTorch and the other tools that snug is compared with) and the Python linters into build/peers,
# at pinned versions. snug itself needs none of them. `peers.sh blas` adds OpenBLAS and BLIS, for bench/products.py,
# and `peers.sh onnx` ONNX Runtime, for bench/classifying.py.
set -euo pipefail
cd "$(dirname "$0")/.."

torch_version=2.13.0
duckdb_version=1.5.1
llama_version=9222
requirements=scripts/requirements.txt
prefix=$PWD/build/peers
conda=$(command -v micromamba || command -v mamba || command -v conda || true)

if [[ ${1:-} == blas ]]; then
    [[ -d $prefix/blas ]] || "${conda:?install micromamba first}" create -y -q -p "$prefix/blas" --override-channels \
        -c conda-forge libopenblas=0.3.34 blis=2.0 >/dev/null
    exit
fi

if [[ ${1:-} == onnx ]]; then
    "$prefix/bin/python" -m pip install -q --root-user-action=ignore onnx==1.24.0 onnxruntime==1.32.0
    exit
fi

wanted=$(echo "torch==$torch_version duckdb==$duckdb_version llama.cpp==$llama_version" |
    cat - "$requirements")
[[ $(cat "$prefix/installed" 2>/dev/null) != "$wanted" ]] || exit 0

echo "Installing PyTorch $torch_version and $requirements into build/peers" >&2
rm -rf "$prefix"
if [[ -n $conda ]]; then
    blas=generic
    [[ $(uname -m) != x86_64 ]] || blas=mkl
    "$conda" create -y -q -p "$prefix" --override-channels -c conda-forge python=3.12 pip \
        "pytorch-cpu=$torch_version=*$blas*" >/dev/null
    "$conda" create -y -q -p "$prefix/duckdb" --override-channels -c conda-forge "libduckdb=$duckdb_version" >/dev/null
    "$conda" create -y -q -p "$prefix/llama" --override-channels -c conda-forge "llama.cpp=$llama_version=cpu*" >/dev/null
else
    echo "With micromamba or conda this takes PyTorch's small CPU build. pip's default build is several GB." >&2
    scripts/setup.sh venv
    python3 -m venv "$prefix"
    "$prefix/bin/python" -m pip install -q "torch==$torch_version"
fi
"$prefix/bin/python" -m pip install -q --root-user-action=ignore -r "$requirements"
echo "$wanted" >"$prefix/installed"
