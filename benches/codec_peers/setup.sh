#!/bin/sh
# Makes target/codec-peers, a Python environment with this checkout's dusq and all the peers.
set -eu
cd "$(dirname "$0")/../.."
python3 -m venv target/codec-peers
pip="target/codec-peers/bin/pip install"
# ZipNN imports `torch.jit.script`, which torch 2.16 no longer has.
$pip . 'torch==2.13.*' torchvision safetensors zipnn lmzip zstandard openzl scikit-learn faiss-cpu kmeans1d threadpoolctl
# NNCodec pins an old NumPy that it does not need, so its imports are listed here instead.
$pip opencv-python-headless ptflops torchmetrics lightning-utilities pandas h5py tqdm click
$pip --no-deps nncodec==2.1.3
