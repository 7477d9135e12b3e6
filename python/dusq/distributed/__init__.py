"""Compression for distributed training. Unlike `dusq`, this imports torch."""

from .checkpoint import StorageReader, StorageWriter
from .gradients import gradient_hook

__all__ = ["StorageReader", "StorageWriter", "gradient_hook"]
