"""`dusq.distributed`'s storage for `torch.distributed.checkpoint`."""

import shutil
from pathlib import Path

import dusq
import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from dusq.distributed import StorageReader, StorageWriter
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.tensor import DeviceMesh, Replicate, Shard, distribute_tensor

pytestmark = pytest.mark.filterwarnings("ignore:torch.distributed is disabled")


def state(seed=0):
    torch.manual_seed(seed)
    model = {f"layers.{n}.weight": torch.randn(301, 256) / 50 for n in range(3)}
    return {"model": model | {"norm.bias": torch.randn(256)}, "step": torch.tensor(seed + 0.5)}


def loaded(path, into=None):
    into = into or state(9)
    dcp.load(into, storage_reader=StorageReader(path))
    return into


def size(folder):
    return sum(path.stat().st_size for path in Path(folder).glob("*.dusq"))


def assert_equal(found, expected):
    torch.testing.assert_close(found, expected, rtol=0, atol=0)


def as_rank(rank, ranks, work):
    dist.init_process_group("gloo", f"file://{Path.cwd()}/{work.__name__}", None, ranks, rank)
    work(DeviceMesh("cpu", list(range(ranks))))
    dist.destroy_process_group()


def sharded(plain, mesh, places):
    tensors = zip(plain["model"].items(), places, strict=True)
    return plain | {"model": {k: distribute_tensor(v, mesh, [at]) for (k, v), at in tensors}}


def save(mesh):
    own = sharded(state(), mesh, [Shard(0), Shard(1), Replicate(), Shard(0)])
    dcp.save(own, storage_writer=StorageWriter("exact", codec="lossless"))
    saving = dcp.async_save(own, storage_writer=StorageWriter("lossy"))
    # Training goes on meanwhile.
    for tensor in own["model"].values():
        tensor.zero_()
    saving.result()


def load(mesh):
    found = loaded("exact", sharded(state(9), mesh, [Shard(0), Shard(0), Shard(1), Replicate()]))
    assert_equal({k: v.full_tensor() for k, v in found["model"].items()}, state()["model"])


def test_two_ranks_save_and_three_or_one_load(sqnr):
    # The server imports torch once for all ranks.
    torch.multiprocessing.get_context("forkserver").set_forkserver_preload(["dusq.distributed"])
    for ranks, work in [(2, save), (3, load)]:
        torch.multiprocessing.start_processes(
            as_rank, (ranks, work), ranks, start_method="forkserver"
        )
    assert sorted(path.suffix for path in Path("lossy").iterdir()) == ["", ".dusq", ".dusq"]
    assert size("lossy") < 3 * 301 * 256 * 4 / 4
    found, expected = loaded("lossy"), state()
    assert found["step"] == 0.5
    assert torch.equal(found["model"].pop("norm.bias"), expected["model"]["norm.bias"])
    for name, tensor in found["model"].items():
        assert 25 < sqnr(expected["model"][name], tensor) < 60


def trained(steps):
    torch.manual_seed(0)
    layers = [torch.nn.Linear(128, 256), torch.nn.GELU(), torch.nn.Linear(256, 128)]
    model = torch.nn.Sequential(*layers)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3 + steps * 1e-5)
    train(model, optimizer, steps)
    return model, optimizer


def train(model, optimizer, steps):
    for step in range(steps):
        inputs = torch.randn(64, 128, generator=torch.manual_seed(step))
        loss = (model(inputs) - inputs).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    return loss.item()


def test_training_resumes():
    first, second = trained(40), trained(1)
    saved, empty = (
        dict(zip(("model", "optim"), get_state_dict(*x), strict=True)) for x in (first, second)
    )
    dcp.save(saved, storage_writer=StorageWriter("c"))
    found = loaded("c", empty)
    assert found["optim"]["param_groups"] == saved["optim"]["param_groups"]
    set_state_dict(*second, model_state_dict=found["model"], optim_state_dict=found["optim"])
    assert train(*second, 20) == pytest.approx(train(*first, 20), rel=0.01)


def test_a_ranks_only_tensor_is_not_taken_for_an_array_to_quantize():
    saved = {"counts": torch.rand(5000)}
    dcp.save(saved, storage_writer=StorageWriter("c", sqnr=20))
    assert_equal(loaded("c", {"counts": torch.zeros(5000)}), saved)


def test_it_loads_into_another_dtype_or_layout():
    dcp.save(state(), storage_writer=StorageWriter("c", codec="lossless"))
    into = {
        "layers.0.weight": torch.zeros(301, 256).bfloat16(),
        "layers.1.weight": torch.zeros(256, 301).T,
    }
    for name, tensor in loaded("c", {"model": into})["model"].items():
        assert torch.equal(tensor, state()["model"][name].to(tensor.dtype))


def test_a_chain_of_deltas_can_move_together():
    saved = state()
    for step, base in enumerate([None, "run/0", "run/1"]):
        saved["model"]["layers.0.weight"][step] *= 1.01
        dcp.save(saved, storage_writer=StorageWriter(f"run/{step}", base=base, codec="lossless"))
    assert size("run/2") < size("run/0") / 50
    with pytest.raises(dcp.CheckpointException, match="replace its own base"):
        dcp.save(saved, storage_writer=StorageWriter("run/0", base="run/2", codec="lossless"))
    shutil.move("run", "moved")
    assert_equal(loaded("moved/2"), saved)
    shutil.rmtree("moved/0")
    with pytest.raises(dcp.CheckpointException, match="delta on .*moved/0"):
        loaded("moved/2")


def test_an_unrelated_base_does_not_lose_the_checkpoint():
    dcp.save(state(0), storage_writer=StorageWriter("old"))
    with pytest.warns(dusq.DusqWarning, match="no delta"):
        dcp.save(state(1), storage_writer=StorageWriter("new", base="old", codec="lossless"))
    shutil.rmtree("old")
    assert_equal(loaded("new"), state(1))


@pytest.mark.filterwarnings("ignore:Detected an existing checkpoint")
def test_a_checkpoint_is_replaced_only_by_a_whole_one():
    class Dying(StorageWriter):
        def finish(self, metadata, results):
            raise OSError

    dcp.save(state(0), storage_writer=StorageWriter("c", codec="lossless"))
    with pytest.raises(dcp.CheckpointException):
        dcp.save(state(1), storage_writer=Dying("c", codec="lossless"))
    assert_equal(loaded("c"), state(0))
    dcp.save(state(2), storage_writer=StorageWriter("c", codec="lossless"))
    assert_equal(loaded("c"), state(2))
    assert len(list(Path("c").iterdir())) == 2


def test_mistakes_are_named():
    dcp.save(state(), checkpoint_id="plain")
    with pytest.raises(BaseException, match="dusq did not write"):
        loaded("plain")
    with pytest.raises(dusq.OptionError, match="sqnr"):
        StorageWriter("c", bits=4)
    with pytest.raises(dusq.OptionError, match="URL"):
        StorageWriter("memory://c")
