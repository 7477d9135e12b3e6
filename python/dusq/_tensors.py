"""NumPy arrays and torch tensors as the bytes that the extension reads and fills."""

import functools
import math
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
# A NumPy array or a torch tensor. torch is optional, so its type cannot be named.
Tensor = Any
# An empty tensor, the type to decode as, and the tensor's memory.
Allocated = tuple[Tensor, str, Bytes]
# A tensor's name, type, shape and bytes.
Described = tuple[str, str, tuple[int, ...], Bytes]
# Takes a type, a shape, and optionally `Slabs`.
Allocate = Callable[..., Allocated]

# The name of each safetensors type in NumPy (with ml_dtypes) and in torch.
_NAMES = {
    "BOOL": "bool",
    "U8": "uint8",
    "I8": "int8",
    "U16": "uint16",
    "I16": "int16",
    "U32": "uint32",
    "I32": "int32",
    "U64": "uint64",
    "I64": "int64",
    "F16": "float16",
    "BF16": "bfloat16",
    "F32": "float32",
    "F64": "float64",
    "C64": "complex64",
    "C128": "complex128",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2": "float8_e5m2",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F8_E8M0": "float8_e8m0fnu",
    "F4": "float4_e2m1fn_x2",
}
# The types that the extension converts between.
FLOATS = ("F16", "BF16", "F32", "F64")
_SAME_WIDTH = {1: "U8", 2: "I16", 4: "I32", 8: "I64", 16: "C128"}
_CODES = {name: code for code, name in _NAMES.items()}
# Keyed by dtype objects, because asking NumPy for a dtype's name takes microseconds.
_seen: dict[object, str] = {}


def _code(dtype: object) -> str:
    if dtype not in _seen:
        name = str(dtype).removeprefix("torch.")
        if name not in _CODES:
            raise TypeError(f"dusq cannot store values of type {dtype}")
        _seen[dtype] = _CODES[name]
    return _seen[dtype]


def _require_torch(value: object) -> Any:
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(value, torch.Tensor):
        raise TypeError(f"expected a NumPy array or a torch tensor, not {type(value).__name__}")
    return torch


def describe(tensor: Tensor) -> tuple[str, tuple[int, ...], Bytes]:
    """Return a tensor's type, shape and bytes, which are its own memory where `is_plain`."""
    if isinstance(tensor, np.ndarray | np.generic):
        dtype = tensor.dtype
        if not dtype.isnative:
            dtype = dtype.newbyteorder("=")
        code = _code(dtype)
        return code, tensor.shape, np.asarray(tensor, dtype).ravel().view(np.uint8)
    torch = _require_torch(tensor)
    if tensor.layout != torch.strided:
        raise TypeError(f"dusq stores dense tensors, not {tensor.layout}: call to_dense() first")
    code, shape = _code(tensor.dtype), tuple(tensor.shape)
    if code == "F4":  # torch counts pairs of values
        shape = (*shape[:-1], shape[-1] * 2)
    dense = tensor.detach().cpu().resolve_conj().resolve_neg().contiguous()
    # Unlike reshape, this also gives a tensor of one element the stride that `view` demands.
    flat = dense.as_strided((dense.numel(),), (1,))
    return code, shape, flat.view(torch.uint8).numpy()


def describe_all(tensors: Mapping[str, Tensor]) -> list[Described]:
    """As `describe`, with each one's name in front."""
    described = []
    for name, tensor in tensors.items():
        if isinstance(tensor, Mapping):
            raise TypeError(
                f"{name!r} is a dictionary, not a tensor: write nested state, such as an "
                "optimizer's, with torch.save, and pass that file to dusq.compress"
            )
        code, shape, memory = describe(tensor)
        described.append((name, code, shape, _unrelated(memory.data)))
    return described


def _unrelated(memory: memoryview) -> Bytes:
    """The extension checks each view of an array against all the others, unless it looks new."""
    return np.frombuffer(memory, np.uint8)


def is_tensor(value: object) -> bool:
    """Whether it is a NumPy array or a torch tensor."""
    if isinstance(value, np.ndarray):
        return value.dtype.kind not in "OSU"  # those would be paths
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def plain_copy(tensor: Tensor) -> Tensor:
    """Return a copy that `is_plain`."""
    code, shape, values = describe(tensor)
    copy, _, memory = allocator("np" if isinstance(tensor, np.ndarray) else "pt")(code, shape)
    memory[:] = values
    return copy


def overwrite(tensor: Tensor, values: Tensor) -> None:
    """Copy `values` into a tensor, even a parameter or one that was made during inference."""
    if isinstance(tensor, np.ndarray):
        tensor[...] = values
        return
    with _require_torch(tensor).inference_mode(tensor.is_inference()):
        tensor.detach().copy_(values)


def is_plain(tensor: Tensor) -> bool:
    """Whether a tensor's memory is its values in row-major order, ready to be written."""
    if isinstance(tensor, np.ndarray):
        if not tensor.flags.writeable:
            raise ValueError("`out` is read-only")
        return tensor.flags.c_contiguous and tensor.dtype.isnative
    torch = _require_torch(tensor)
    # A subclass may keep its values elsewhere.
    if type(tensor) not in (torch.Tensor, torch.nn.Parameter):
        return False
    return tensor.is_cpu and tensor.is_contiguous() and not (tensor.is_conj() or tensor.is_neg())


def can_take(tensor: Tensor, code: str) -> bool:
    """Whether values of that type can be decoded straight into a torch tensor."""
    own = _CODES.get(str(tensor.dtype).removeprefix("torch."))
    converts = own == code or (own in FLOATS and code in FLOATS)
    return converts and is_plain(tensor)


def reverse_axes(tensor: Tensor) -> Tensor:
    """Return a view with the axes in reverse order."""
    return (
        tensor.T if isinstance(tensor, np.ndarray) else tensor.permute([*range(tensor.ndim)][::-1])
    )


class Slabs:
    """Memory for many tensors.

    Page faults cost more than decoding. NumPy avoids most of them with huge pages, but only in large
    arrays, so small tensors are cut from those. torch's own allocator never does.
    """

    _OWN_ARRAY = 4 << 20
    _SLAB = 16 << 20
    _ALIGNMENT = 64

    def __init__(self) -> None:
        self._slab = memoryview(b"")
        self._used = self._SLAB

    def take(self, size: int) -> Bytes:
        """Return memory for one tensor."""
        if not 0 < size < self._OWN_ARRAY:
            return np.empty(size, np.uint8)
        if self._used + size > self._SLAB:
            self._slab, self._used = np.empty(self._SLAB, np.uint8).data, 0
        start, self._used = self._used, self._used + size + -size % self._ALIGNMENT
        return _unrelated(self._slab[start : start + size])


def _allocate_numpy(code: str, shape: Sequence[int], slabs: Slabs | None = None) -> Allocated:
    try:
        dtype = np.dtype(_NAMES.get(code, code))
    except TypeError:
        if code != "BF16":
            raise TypeError(f'NumPy has no type for {code}: use framework="pt"') from None
        code, dtype = "F32", np.dtype(np.float32)
    if slabs is None:
        array = np.empty(shape, dtype)
        return array, code, array.ravel().view(np.uint8)
    memory = slabs.take(math.prod(shape) * dtype.itemsize)
    return np.ndarray(shape, dtype, memory), code, memory


def _allocate_torch(code: str, shape: Sequence[int], slabs: Slabs | None = None) -> Allocated:
    torch, dtype = _torch_dtype(code)
    if code == "F4":
        shape = (*shape[:-1], shape[-1] // 2)
    # torch takes an array of the right shape in half the time that it takes to shape a buffer.
    array, _, memory = _allocate_numpy(_SAME_WIDTH[dtype.itemsize], shape, slabs)
    if memory.size == 0:
        return torch.empty(shape, dtype=dtype, device="cpu"), code, memory
    return torch.from_numpy(array).view(dtype), code, memory


@functools.cache
def _torch_dtype(code: str) -> tuple[Any, Any]:
    import torch

    if code not in _NAMES:
        raise TypeError(f"torch has no type for {code}")
    return torch, getattr(torch, _NAMES[code])


_ALLOCATORS = {
    "np": _allocate_numpy,
    "numpy": _allocate_numpy,
    "pt": _allocate_torch,
    "torch": _allocate_torch,
    "pytorch": _allocate_torch,
}


def allocator(framework: str) -> Allocate:
    """Return the function that makes a framework's empty tensors, with their type and bytes."""
    if framework not in _ALLOCATORS:
        raise ValueError(f'framework is "np" or "pt", not {framework!r}')
    return _ALLOCATORS[framework]


def is_device(value: object) -> bool:
    """Whether it is a `torch.device`, a GPU's number, or a name such as "cuda:1"."""
    devices = r"(cpu|cuda|mps|xpu|xla|npu|mlu|hpu|musa|meta)(:\d+)?|\d+"
    return re.fullmatch(devices, str(value)) is not None
