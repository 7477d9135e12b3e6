"""A base in memory, and patching tensors in place."""

import dusq
import numpy as np
import pytest
import torch


def state(seed=0):
    torch.manual_seed(seed)
    tensors = {name: (torch.randn(600, 512) / 50).bfloat16() for name in ("a.weight", "b.weight")}
    return tensors | {"step": torch.tensor(seed), "none": torch.zeros(0), "nil": torch.zeros(0, 2)}


def nudged(tensors):
    new = {name: tensor.clone() for name, tensor in tensors.items()}
    for name in ("a.weight", "b.weight"):
        new[name].view(-1)[::100] *= 1.01
    return new | {"step": new["step"] + 1}


def assert_equal(found, expected):
    torch.testing.assert_close(dict(found), expected, rtol=0, atol=0)


@pytest.fixture
def update():
    return dusq.save(nudged(state()), base=state(), codec="lossless")


def test_an_update_is_small_and_is_applied_in_place(update):
    weights = state()
    places = [tensor.data_ptr() for tensor in weights.values()]
    assert len(update) < 20_000
    dusq.load(update, base=weights, out=weights)
    assert_equal(weights, nudged(state()))
    assert places == [tensor.data_ptr() for tensor in weights.values()]


def test_the_base_may_be_elsewhere_than_out(update):
    base, out = state(), state(1)
    assert_equal(dusq.load(update, "pt", base=base), nudged(state()))
    dusq.save_file(base, "base.dusq", codec="lossless")
    assert_equal(dusq.load(update, base="base.dusq", out=state(1)), nudged(state()))
    out["a.weight"] = base["a.weight"]
    dusq.load(update, base=base, out=out)
    assert_equal(out, nudged(state()))
    assert torch.equal(base["b.weight"], state()["b.weight"])


def test_a_lossy_update_gives_what_a_base_on_disk_would():
    new = {name: t + torch.randn_like(t) / 500 if t.ndim else t for name, t in state().items()}
    dusq.save_file(state(), "base.dusq", codec="lossless")
    dusq.save_file(new, "new.dusq", base=state(), codec="dual")
    weights = state()
    dusq.load_file("new.dusq", base=weights, out=weights)
    assert_equal(weights, dusq.load_file("new.dusq", "pt", base="base.dusq"))


def test_a_wrong_base_or_a_damaged_update_changes_nothing(update):
    weights = state()
    damaged = bytearray(update)
    damaged[len(update) * 3 // 4] ^= 1
    with pytest.raises(dusq.ArchiveError):
        dusq.load(damaged, base=weights, out=weights)
    assert_equal(weights, state())
    weights["b.weight"][-1, -1] += 1
    with pytest.raises(dusq.DeltaError):
        dusq.load(update, base=weights, out=weights)
    assert torch.equal(weights["a.weight"], state()["a.weight"]) and weights["step"] == 0


def test_a_module_with_tied_and_strided_weights():
    def make(seed):
        torch.manual_seed(seed)
        layers = [torch.nn.Linear(96, 96), torch.nn.Linear(96, 96), torch.nn.Conv2d(32, 32, 3)]
        layers[1].weight, layers[1].bias = layers[0].weight, layers[0].bias
        return torch.nn.Sequential(*layers).to(memory_format=torch.channels_last)

    old, new = make(0), make(0)
    for parameter in new.parameters():
        parameter.data[0] *= 1.1
    update = dusq.save(new.state_dict(), base=old.state_dict(), codec="lossless")
    dusq.load(update, base=old.state_dict(), out=old.state_dict())
    assert_equal(old.state_dict(), dict(new.state_dict()))


@pytest.mark.parametrize("order", [lambda tensor: tensor, torch.t])
def test_tied_tensors_that_differ_in_the_archive_are_refused(order):
    data, tied = dusq.save({"a": torch.ones(4, 4), "b": torch.eye(4)}), order(torch.zeros(4, 4))
    with pytest.raises(dusq.OptionError, match="tied"):
        dusq.load(data, out={"a": tied, "b": tied.detach()})
    assert not tied.any()


def test_an_expanded_tensor_is_refused_before_any_is_written(update):
    out = state(1) | {"b.weight": torch.zeros(1).bfloat16().expand(600, 512)}
    with pytest.raises(dusq.OptionError, match="expanded"):
        dusq.load(update, base=state(), out=out)
    assert torch.equal(out["a.weight"], state(1)["a.weight"])


def test_a_strided_tensor_from_inference_is_patched(update):
    with torch.inference_mode():
        out = {name: tensor.t().contiguous().t() for name, tensor in state().items()}
    assert_equal(dusq.load(update, base=out, out=out), nudged(state()))


def test_an_out_that_does_not_fit_is_named(update):
    flat = torch.zeros(600 * 512 + 1, dtype=torch.bfloat16)
    for change, message in [
        ({"a.weight": state()["a.weight"].T}, "'a.weight' has the shape"),
        ({"a.weight": state()["a.weight"].half()}, "a.weight.*BF16"),
        ({"a.weight": flat[1:].view(600, 512), "b.weight": flat[:-1].view(600, 512)}, "overlap"),
    ]:
        with pytest.raises(dusq.OptionError, match=message):
            dusq.load(update, base=state(), out=state() | change)
    with pytest.raises(dusq.OptionError, match="lacks"):
        dusq.load(update, base=state(), out={})
    with pytest.raises(TypeError, match="dusq.load"):
        dusq.safe_open(update, base=state())


def test_one_array(weights):
    old = weights(300, 1000)
    new = old.copy()
    new[::7, ::9] *= 1.1
    update = dusq.encode(new, base=old, codec="lossless")
    assert len(update) < new.nbytes / 20
    np.testing.assert_equal(dusq.decode(update, base=old), new)
    assert dusq.decode(update, base=old, out=old) is old
    np.testing.assert_equal(old, new)
