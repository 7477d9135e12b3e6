"""`calibrate`, `evaluate` and `tune` as calls on a module."""

import copy
from pathlib import Path

import dusq
import pytest
import torch
import transformers
from dusq.calibration import Judge, calibrate, evaluate, tune
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import nn

TOKENS = 200


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def classifier():
    return nn.Sequential(nn.Linear(64, 128), nn.Tanh(), nn.Linear(128, 32))


def features(count=16):
    """Batches whose channels differ in size and are correlated, as a layer's inputs are."""
    mixing = torch.randn(8, 64, generator=torch.Generator().manual_seed(1))
    sizes = torch.logspace(-1, 0.5, 64)
    return [(torch.randn(64, 8) @ mixing + torch.randn(64, 64)) * sizes for _ in range(count)]


class Tied(nn.Module):
    """A table that is also the head, around a matrix that is stored transposed and has no module."""

    def __init__(self):
        super().__init__()
        self.table, self.head = nn.Embedding(TOKENS, 48), nn.Linear(48, TOKENS, bias=False)
        self.head.weight = self.table.weight
        self.table.weight.data /= 4
        self.inner = nn.Parameter(torch.randn(48, 48) / 4)

    def forward(self, tokens):
        return self.head(torch.tanh(self.table(tokens) @ self.inner))


def tokens(count=16):
    """Batches in which the later half of the tokens never occurs."""
    return [torch.randint(TOKENS // 2, (4, 32)) for _ in range(count)]


def painter():
    return nn.Sequential(nn.Conv2d(8, 32, 3), nn.ReLU(), nn.ConvTranspose2d(32, 8, 3))


def pictures():
    return [torch.randn(2, 8, 12, 12) + 1 for _ in range(16)]


def noise_of_feedback(statistics, name, damage):
    """An error as feedback leaves it, which does this damage by the file's documentation."""
    rows, columns = statistics[f"{name}/rows"], statistics[f"{name}/columns"]
    low = statistics.get(f"{name}/correlations", torch.zeros(len(columns), 0)).float()
    root = torch.linalg.cholesky((low @ low.T).fill_diagonal_(1))
    white = torch.randn(len(rows), len(columns))
    white *= (2 * damage / white.square().sum()).sqrt()
    return white @ root.inverse() / columns.sqrt() / rows.sqrt()[:, None]


@pytest.mark.parametrize(
    ("build", "batches", "outputs"),
    [
        (classifier, features, "logits"),
        (classifier, features, "embeddings"),
        (Tied, tokens, "logits"),
        (painter, pictures, None),
    ],
)
def test_the_statistics_forecast_the_damage_of_noise_in_each_weight(build, batches, outputs):
    model = build()
    statistics = load_file(calibrate(model, iter(batches()), "s", outputs=outputs))
    judge = Judge(model, batches(4), outputs=outputs) if outputs else Judge(model, batches()[:4])
    for name, weight in model.named_parameters():
        if weight.ndim > 1:
            noisy, error = copy.deepcopy(model), noise_of_feedback(statistics, name, 1e-4)
            noisy.get_parameter(name).data += error.view_as(weight)
            assert 0.7 < 1e-4 / judge.damage(noisy).mean < 1.7, name


def test_the_file_is_small_and_starves_no_token_or_channel():
    model = Tied()
    model.inner.data[:, 5] = 0
    statistics = load_file(calibrate(model, tokens(), "s", outputs="logits"))
    for name in "table.weight", "head.weight", "inner":
        for side in "rows", "columns":
            values = statistics[f"{name}/{side}"]
            assert values.min() > values.median() / 32
    model = nn.Sequential(nn.Linear(64, 512), nn.Linear(512, 48), nn.Linear(48, 512))
    calibrate(model, features(2), "s", outputs="logits", force=True)
    assert Path("s").stat().st_size <= sum(2 * p.numel() for p in model.parameters()) / 4


def test_a_class_that_never_occurs_counts_as_much_as_the_others():
    model = classifier()
    model[2].bias.data[:16] = -20
    statistics = load_file(calibrate(model, features(2), "s", outputs="logits"))
    assert (
        len(statistics["2.weight/rows"].unique()) == 1 < len(statistics["0.weight/rows"].unique())
    )


def test_few_samples_are_not_taken_for_correlations():
    model = nn.Linear(256, 512)
    batches = torch.randn(16, 2, 256)
    statistics = load_file(calibrate(model, batches, "s", outputs="logits"))
    # 32 vectors lie in 32 directions, and feedback would put all errors in the others.
    factor = statistics.get("weight/correlations", torch.zeros(1, 1))
    assert factor.float().square().sum(1).max() < 0.5


def test_correlations_that_other_batches_repeat_are_kept():
    statistics = load_file(calibrate(classifier(), features(), "s", outputs="logits"))
    # Eight parts in nine of each input are shared.
    assert statistics["0.weight/correlations"].float().square().sum(1).max() > 0.8


def test_many_small_and_delicate_tensors_do_not_raise_the_floor_under_a_large_one():
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.small = nn.ModuleList(nn.Linear(64, 16) for _ in range(3))
            self.large = nn.Linear(64, 256)

        def forward(self, x):
            return (
                sum(layer(x) for layer in self.small) + self.large(x).view(-1, 16, 16).mean(1) / 4
            )

    statistics = load_file(calibrate(Model(), features(), "s", outputs="logits"))
    large, small = (
        statistics[f"{name}.weight/rows"].mean() * statistics[f"{name}.weight/columns"].mean()
        for name in ("large", "small.0")
    )
    assert 0.5 < large / small * 64**2 < 2


def test_the_model_is_left_as_it_was():
    model = nn.Sequential(nn.Linear(64, 64), nn.BatchNorm1d(64), nn.Linear(64, 32)).train()
    model[0].weight.requires_grad_(False)
    gradient = model[2].weight.grad = torch.ones(32, 64)
    before = copy.deepcopy(model.state_dict())
    with torch.no_grad():
        calibrate(model, features(2), "s", outputs="logits")
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert model[1].training and not model[0].weight.requires_grad
    assert model[2].weight.grad is gradient and model[2].bias.requires_grad


@pytest.mark.parametrize("family", ["Mixtral", "GraniteMoe", "GPT2"])
def test_weights_are_named_as_their_checkpoint_names_them(family):
    sizes = {"hidden_size": 64, "num_attention_heads": 2, "num_hidden_layers": 1}
    experts = {"intermediate_size": 48, "num_key_value_heads": 2, "num_local_experts": 16}
    config = getattr(transformers, f"{family}Config")(vocab_size=TOKENS, **sizes, **experts)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained("m")
    model = transformers.AutoModelForCausalLM.from_pretrained("m")
    # Four tokens cannot reach sixteen experts.
    statistics = load_file(calibrate(model, [{"input_ids": torch.arange(4)[None]}], "s"))
    for name, weight in load_file("m/model.safetensors").items():
        if weight.ndim > 1:
            rows, columns = statistics[f"{name}/rows"], statistics[f"{name}/columns"]
            assert rows.min() > 0 and columns.min() > 0
            middle = weight.reshape(len(rows), len(columns))[len(rows) // 2]
            assert torch.equal(statistics[f"{name}/sample"], middle[:256])
    with safe_open("s", "pt") as file:
        assert file.metadata()["model"] == "m"


def test_evaluate_gives_the_divergence_and_agreement_of_an_archive():
    model, batches = classifier(), features(2)
    dusq.save_file(model.state_dict(), "m.dusq", bits=4)
    damage = evaluate(model, "m.dusq", batches, outputs="logits")
    restored = classifier()
    restored.load_state_dict(dusq.load_file("m.dusq", "pt"))
    p, q = (m(torch.cat(batches)).log_softmax(-1) for m in (model, restored))
    expected = nn.functional.kl_div(q, p, reduction="batchmean", log_target=True)
    assert damage.mean == pytest.approx(expected.item(), rel=1e-3) and damage.outputs == 128
    assert damage.agreement == (p.argmax(-1) == q.argmax(-1)).double().mean() < 1

    with pytest.raises(dusq.InputError, match="no archive of this model"):
        evaluate(Tied(), "m.dusq", tokens(1), outputs="logits")


def test_padding_is_not_judged():
    config = transformers.GPT2Config(vocab_size=TOKENS, n_embd=32, n_head=2, n_layer=1)
    model, mask = transformers.GPT2LMHeadModel(config), torch.arange(32).expand(4, 32) < 20
    damage = evaluate(model, model, [{"input_ids": tokens(1)[0], "attention_mask": mask.long()}])
    assert (damage.mean, damage.agreement, damage.outputs) == (0, 1, 80)


def test_a_detection_is_kept_if_any_query_finds_its_class_in_its_place():
    def detect(model, _):
        return {"logits": 9 * torch.eye(4)[model.classes][None], "pred_boxes": model.boxes[None]}

    def detector(classes, centres):
        model = nn.Linear(1, 1)
        model.config, model.classes = transformers.PreTrainedConfig(num_labels=3), classes
        model.boxes = torch.tensor([[centre, 0.5, 0.1, 0.1] for centre in centres])
        return model

    original = detector([0, 1, 2, 2, 3], [0.1, 0.3, 0.5, 0.7, 0.9])
    # The first two swap places, the third moves away, and the fourth moves a little.
    restored = detector([1, 0, 2, 2, 3], [0.3, 0.1, 0.58, 0.71, 0.9])
    assert evaluate(original, restored, [()], forward=detect).agreement == 0.75


@pytest.mark.parametrize(
    ("batches", "options", "message"),
    [
        ([], {"outputs": "logits"}, "no batches"),
        ([torch.full((2, 64), torch.nan)], {"outputs": "logits"}, "not finite"),
        ([torch.ones(2, 64)], {}, "cannot tell what this model's outputs are"),
        ([torch.ones(2, 64)], {"outputs": "sound"}, "is one of"),
    ],
)
def test_a_failure_names_its_cause_and_keeps_the_old_file(batches, options, message):
    Path("s").write_text("old")
    with pytest.raises(dusq.DusqError, match=message):
        calibrate(classifier(), batches, "s", force=True, **options)
    with pytest.raises(dusq.OptionError, match="already exists"):
        calibrate(classifier(), batches, "s", **options)
    assert [path.read_text() for path in Path().iterdir()] == ["old"]


def test_calibration_cuts_the_damage_and_fits_only_its_own_model():
    model = classifier()
    calibrate(model, features(), "s", outputs="logits")
    save_file(model.state_dict(), "m.safetensors")
    dusq.compress("m.safetensors", "plain.dusq", bits=5)
    dusq.compress("m.safetensors", "calibrated.dusq", bits=5, calibration="s")
    plain, calibrated = (
        evaluate(model, name, features(4), outputs="logits").mean
        for name in ("plain.dusq", "calibrated.dusq")
    )
    assert calibrated < 0.6 * plain
    with pytest.raises(dusq.DusqError, match="Sequential"):
        dusq.save(classifier().state_dict(), bits=5, calibration="s")


@pytest.mark.filterwarnings("ignore:So few bits")
@pytest.mark.parametrize("limit", [1e-2, 1e-5])
def test_tune_keeps_the_smallest_archive_that_meets_the_limit_on_unseen_batches(limit):
    model, batches, calls = classifier(), features(8), {True: set(), False: set()}

    def forward(model, batch):
        calls[torch.is_grad_enabled()].add(batch.sum().item())
        return model(batch)

    tuned = tune(model, iter(batches), "m.dusq", max_kl=limit, outputs="logits", forward=forward)
    assert (len(calls[True]), len(calls[False] - calls[True])) == (6, 2)
    assert evaluate(model, "m.dusq", batches[1::4], outputs="logits") == tuned.damage
    assert limit / 2 < tuned.damage.mean <= limit
    assert tuned.bits_per_weight == min(bits for bits, damage in tuned.trials if damage <= limit)
    assert list(Path().iterdir()) == [tuned.path]


def test_tune_ends_at_lossless_and_refuses_what_it_cannot_do():
    arguments = {"model": classifier(), "path": "m.dusq", "outputs": "logits", "force": True}
    assert tune(batches=features(2), max_kl=1e-30, **arguments).damage.mean <= 1e-30
    for count, options, message in [
        (1, {"max_kl": 0.1}, "two batches"),
        (2, {"max_kl": float("nan")}, "above zero"),
        (2, {"max_kl": 0.1, "bits": 4}, "takes no `bits`"),
        (2, {"max_kl": 0.1, "keep": ["nothing"]}, "nothing"),
    ]:
        with pytest.raises(dusq.DusqError, match=message):
            tune(batches=features(count), **arguments, **options)
