"""Compression for distributed training. Unlike `dusq`, this imports torch."""

from .checkpoint import StorageReader, StorageWriter

__all__ = ["StorageReader", "StorageWriter"]
