"""Intel's AutoRound, which tunes each block's rounding and scales by gradient descent."""

from dataclasses import dataclass
from pathlib import Path

import torch
import transformers
from safetensors.torch import save_file

from .subject import Subject

_GROUP = 64
_SCALE_BITS = 16
_WINDOWS_A_STEP = 4


@dataclass(frozen=True)
class AutoRound:
    """It leaves embeddings exact. In its favour, they are counted as if it had quantized them."""

    bits: int
    steps: int
    tool = "AutoRound"
    is_calibrated = True

    @property
    def setting(self) -> str:
        return f"{self.bits} bits, {self.steps} steps"

    def round_trip(self, subject: Subject, restored: Path) -> int:
        import auto_round

        windows = [row[None] for batch in subject.seen_batches for row in batch["input_ids"]]
        tuner = auto_round.AutoRound(
            transformers.AutoModelForCausalLM.from_pretrained(subject.path, dtype=torch.bfloat16),
            transformers.AutoTokenizer.from_pretrained(subject.path),
            bits=self.bits,
            group_size=_GROUP,
            iters=self.steps,
            # That of its recipes, both the default of 200 steps and the light one of 50.
            lr=0.005,
            dataset=windows,
            nsamples=len(windows),
            seqlen=windows[0].shape[1],
            batch_size=_WINDOWS_A_STEP,
            enable_torch_compile=False,
        )
        tuned = tuner.quantize()[0].state_dict()
        tensors = {name: tuned[name].contiguous() for name in subject.checkpoint.tensors}
        save_file(tensors, restored, {"format": "pt"})
        matrix_bits = self.bits + _SCALE_BITS / _GROUP
        sizes = (t.numel() * matrix_bits / 8 if t.ndim > 1 else t.nbytes for t in tensors.values())
        return round(sum(sizes))
