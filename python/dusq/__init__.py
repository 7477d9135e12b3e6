"""A compression engine for neural-network weights.

Options are keyword arguments with the command line's names: `--reference-std 0.02` is
`reference_std=0.02`, a flag is `True`, and a repeatable option takes a list.
"""

from . import bulk
from ._arrays import decode, encode
from ._files import compress, decompress, detach, save, save_file
from ._models.into import load_into
from ._models.pretrained import from_pretrained
from ._native import (
    ArchiveError,
    DeltaError,
    DusqError,
    DusqWarning,
    InputError,
    OptionError,
    __version__,
)
from ._reader import TensorSlice, load, load_file, safe_open

__all__ = [
    "ArchiveError",
    "DeltaError",
    "DusqError",
    "DusqWarning",
    "InputError",
    "OptionError",
    "TensorSlice",
    "__version__",
    "bulk",
    "compress",
    "decode",
    "decompress",
    "detach",
    "encode",
    "from_pretrained",
    "load",
    "load_file",
    "load_into",
    "safe_open",
    "save",
    "save_file",
]
