"""The uniform, codebook and lossless codecs beside their peers."""
