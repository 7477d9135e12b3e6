"""Measuring a model in PyTorch: which weights matter, and what compression has done to it.

This package needs the extra of `pip install 'dusq[calibration]'`.
"""

from ._calibrate import calibrate
from ._evaluate import Damage, Judge, evaluate
from ._folder import Inputs, ModelFolder
from ._tune import Tuned, tune

__all__ = ["Damage", "Inputs", "Judge", "ModelFolder", "Tuned", "calibrate", "evaluate", "tune"]
