"""Tensors and models on a GPU. Without one these are skipped."""

import copy
import os

import dusq
import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from dusq.calibration import calibrate, evaluate, tune
from dusq.distributed import StorageReader, StorageWriter
from models import IDS, both_ways, llama, logits, mixtral
from safetensors.torch import load_file
from test_gradients import error, exact, gradients, hooked, network
from test_updates import nudged, state
from transformers import AutoModelForCausalLM

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="it needs a GPU")


def on_gpu(tensors):
    return {name: tensor.cuda() for name, tensor in tensors.items()}


def assert_equal(found, expected):
    """Their devices must be the same too."""
    torch.testing.assert_close(found, expected, rtol=0, atol=0)


def test_the_device_changes_no_byte():
    assert dusq.save(on_gpu(state())) == dusq.save(state())
    dusq.save_file(state(), "m.dusq")
    expected = on_gpu(dusq.load_file("m.dusq", "pt"))
    assert_equal(dusq.load_file("m.dusq", "cuda:0"), expected)
    with dusq.safe_open("m.dusq", "pt", device="cuda:0") as archive:
        assert_equal(archive.get_slice("a.weight")[5:9], expected["a.weight"][5:9])

    weights = expected["a.weight"].T
    data, out = dusq.encode(weights), torch.empty_like(weights)
    assert dusq.decode(data, out=out) is out
    assert_equal(out.cpu(), dusq.decode(data, framework="pt"))


def test_an_update_is_applied_in_place():
    weights, new = on_gpu(state()), on_gpu(nudged(state()))
    places = [tensor.data_ptr() for tensor in weights.values()]
    dusq.load(dusq.save(new, base=weights, codec="lossless"), base=weights, out=weights)
    assert_equal(weights, new)
    assert places == [tensor.data_ptr() for tensor in weights.values()]


@pytest.mark.parametrize("make", [llama, mixtral])
@pytest.mark.parametrize("device_map", ["cuda:0", "auto"])
def test_a_model_is_loaded_onto_it(make, device_map):
    make().save_pretrained("model")
    found, expected = both_ways(AutoModelForCausalLM, device_map=device_map, dtype=torch.bfloat16)
    assert_equal(logits(found, IDS.cuda()), logits(expected, IDS.cuda()))


def test_a_module_is_filled_there():
    dusq.save_file(llama().state_dict(), "m.dusq", codec="lossless")
    module = llama(seed=1).cuda()
    dusq.load_into(module, "m.dusq")
    assert_equal(module.state_dict(), llama().cuda().state_dict())
    assert module.lm_head.weight is module.model.embed_tokens.weight


def test_a_compressed_model_can_be_moved_there():
    llama().save_pretrained("model")
    _, expected = both_ways(AutoModelForCausalLM)
    kept = dusq.from_pretrained(AutoModelForCausalLM, "m.dusq", keep_compressed=True)
    assert_equal(logits(kept.cuda(), IDS.cuda()), logits(expected.cuda(), IDS.cuda()))


@pytest.mark.filterwarnings("ignore:torch.distributed is disabled")
def test_a_distributed_checkpoint():
    dcp.save(on_gpu(state()), storage_writer=StorageWriter("run", codec="lossless"))
    found = on_gpu(state(1))
    dcp.load(found, storage_reader=StorageReader("run"))
    assert_equal(found, on_gpu(state()))


def average_on_one_rank(rank, store):
    # NCCL wants a GPU for each rank.
    dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)
    wanted, model = exact(range(2)), hooked(network().cuda())
    steps = torch.stack([gradients(model, rank).cpu() for _ in range(30)])
    assert error(steps.mean(0), wanted) < 0.35 / 30
    dist.destroy_process_group()


def test_gradients_are_averaged():
    torch.multiprocessing.spawn(average_on_one_rank, (os.path.abspath("store"),), 2)


@pytest.mark.parametrize("make", [llama, mixtral])
def test_calibration_agrees_with_the_processors(make):
    model = make()
    batches = [{"input_ids": torch.randint(512, (4, 64))} for _ in range(20)]
    there = copy.deepcopy(model).cuda()
    expected = load_file(calibrate(model, batches, "cpu.calibration"))
    found = load_file(calibrate(there, batches, "gpu.calibration", mixed_precision=True))
    rows = [name for name in expected if name.endswith("/rows")]
    ratios = torch.stack([found[name].mean() / expected[name].mean() for name in rows])
    assert 0.8 < ratios.median() < 1.25

    tuned = tune(there, batches, "m.dusq", max_kl=1e-4)
    assert tuned.damage.mean <= 1e-4 and there.device.type == "cuda"
    damage = evaluate(there, "m.dusq", batches).mean
    assert damage == pytest.approx(evaluate(model, "m.dusq", batches).mean, rel=0.05)
