"""Uniform against codebook quantization, each followed by CABAC, on five networks."""
