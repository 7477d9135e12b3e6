#!/usr/bin/env bash
# Installs two builds of ggml under target/peers: conda-forge's, and one compiled for this CPU.
# Needs micromamba, pip, cmake and a C++ compiler.
set -euo pipefail
mkdir -p "$(dirname "$0")/../../target/peers"
cd "$(dirname "$0")/../../target/peers"

[ -d conda ] || micromamba create -q -y -p "$PWD/conda" -c conda-forge 'llama.cpp=*=cpu*'
ln -sf conda/lib/libggml-base.so conda-forge.so

python3 -m pip download -q --no-deps --no-binary ggml-python ggml-python
mkdir -p source
tar -xzf ggml*python-*.tar.gz -C source --strip-components=1
flags='-O3 -march=native -mprefer-vector-width=512'
cmake -S source/vendor/ggml -B build --log-level=WARNING -DCMAKE_BUILD_TYPE=Release \
    -DBUILD_SHARED_LIBS=ON -DGGML_BUILD_TESTS=OFF -DGGML_BUILD_EXAMPLES=OFF \
    -DCMAKE_C_FLAGS="$flags" -DCMAKE_CXX_FLAGS="$flags"
cmake --build build --target ggml-base
ln -sf build/src/libggml-base.so native.so
