"""dusq and each rival behind one interface, on one thread."""

from dataclasses import dataclass
from typing import Any, Protocol

import dusq
import faiss
import kmeans1d
import numpy as np
import torch
from nncodec import nnc
from sklearn.cluster import KMeans

from .sources import Array


class Codec(Protocol):
    def encode(self, tensor: Any) -> Any: ...

    def decode(self, encoded: Any) -> Any: ...


class Dusq:
    def __init__(self, framework: str = "np", **options: Any) -> None:
        self.framework, self.options = framework, options

    def encode(self, tensor: Array | torch.Tensor) -> bytes:
        return dusq.encode(tensor, threads=1, **self.options)

    def decode(self, encoded: bytes) -> Any:
        return dusq.decode(encoded, framework=self.framework, threads=1)


@dataclass(frozen=True)
class NnCodec:
    qp: int
    trellis: bool

    @property
    def step(self) -> float:
        """Four steps to the octave, evenly spaced within it."""
        return float((4 + self.qp % 4) * 2.0 ** (self.qp // 4 - 2))

    def encode(self, tensor: Array) -> Any:
        return nnc.compress(
            {"w": tensor}, None, qp=self.qp, use_dq=self.trellis, return_bitstream=True
        )

    def decode(self, encoded: Any) -> Any:
        return nnc.decompress(encoded)["w"]


@dataclass(frozen=True)
class Clusterer:
    """A k-means library. It yields centres and labels, and is not charged for coding them."""

    clusters: int

    def decode(self, encoded: tuple[Any, Any]) -> Any:
        centres, labels = encoded
        return np.ravel(centres)[np.ravel(labels)]


class ScikitLearn(Clusterer):
    def encode(self, tensor: Array) -> tuple[Any, Any]:
        fitted = KMeans(self.clusters, random_state=0).fit(tensor.reshape(-1, 1))
        return fitted.cluster_centers_, fitted.labels_


class Faiss(Clusterer):
    def encode(self, tensor: Array) -> tuple[Any, Any]:
        column = tensor.reshape(-1, 1)
        fitted = faiss.Kmeans(1, self.clusters, min_points_per_centroid=1)
        fitted.train(column)
        return fitted.centroids, fitted.assign(column)[1]


class Kmeans1d(Clusterer):
    """The exact optimum."""

    def encode(self, tensor: Array) -> tuple[Any, Any]:
        labels, centres = kmeans1d.cluster(tensor.ravel(), self.clusters)
        return centres, labels
