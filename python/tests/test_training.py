"""Unmodified training scripts resume from what dusq restores."""

import os
import shutil

import dusq
import pytest
import torch

SEEN, TOKENS, WIDTH = 200, 256, 96
OPTIMIZERS = {
    "AdamW": lambda parameters: torch.optim.AdamW(parameters, 5e-3),
    "SGD": lambda parameters: torch.optim.SGD(parameters, 0.2, momentum=0.9),
    "Adafactor": lambda parameters: torch.optim.Adafactor(parameters, 2e-2),
    "RMSprop": lambda parameters: torch.optim.RMSprop(parameters, 1e-3, centered=True),
}


@pytest.fixture(autouse=True)
def one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


class Network(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = torch.nn.Embedding(TOKENS, WIDTH)
        self.hidden = torch.nn.Linear(2 * WIDTH, 256)
        self.head = torch.nn.Linear(256, 128)

    def forward(self, tokens, labels):
        logits = self.head(self.hidden(self.embed(tokens).flatten(1)).relu())
        return {"loss": torch.nn.functional.cross_entropy(logits, labels)}


def examples(count, seed, seen=SEEN):
    """Pairs of tokens, each with a label that is a noisy function of one of them."""
    generator = torch.Generator().manual_seed(seed)
    tokens = torch.randint(seen, (count, 2), generator=generator)
    return tokens, (7 * tokens[:, 0] + torch.randint(3, (count,), generator=generator)) % 128


def held_out_loss(model):
    with torch.no_grad():
        return model(*examples(4000, 0))["loss"].item()


def through_dusq(path, base=None):
    """Replace a file or folder by its restored self, and return the archive and the ratio."""
    archive = f"{len(os.listdir())}.dusq"
    ratio = dusq.compress(path, archive, base=base)["ratio"]
    shutil.rmtree(path) if os.path.isdir(path) else os.remove(path)
    dusq.decompress(archive, path, base=base)
    return archive, ratio


def train(name, seed, restarts):
    torch.manual_seed(0)
    model, base, ratios = Network(), None, []
    optimizer = OPTIMIZERS[name](model.parameters())
    scheduler = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0.05, 220)
    for step in range(1, 221):
        optimizer.zero_grad()
        model(*examples(64, 1000 * seed + step))["loss"].backward()
        optimizer.step()
        scheduler.step()
        if restarts and step % 20 == 0 and step <= 200:
            objects = {"model": model, "optimizer": optimizer, "scheduler": scheduler}
            torch.save({key: it.state_dict() for key, it in objects.items()}, "step.pt")
            base, ratio = through_dusq("step.pt", base)
            ratios.append(ratio)
            for key, state in torch.load("step.pt").items():
                objects[key].load_state_dict(state)
    return model, optimizer, ratios


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_ten_restarts_leave_the_loss_within_the_spread_of_seeds(name):
    # Three seeds may lie far closer together than is usual.
    losses = [held_out_loss(train(name, seed, False)[0]) for seed in range(1, 7)]
    model, optimizer, ratios = train(name, 1, True)
    assert abs(held_out_loss(model) - losses[0]) <= max(losses) - min(losses), losses
    assert len(ratios) == 10 and losses[0] < 2
    if name == "AdamW":
        assert ratios[0] >= 6 and min(ratios[1:]) >= 8, ratios
        state = optimizer.state[model.embed.weight]
        assert state["step"] == 220 and state["exp_avg_sq"][:SEEN].min() > 0
        assert not state["exp_avg"][SEEN:].any() and not state["exp_avg_sq"][SEEN:].any()


class Examples(torch.utils.data.Dataset):
    def __init__(self):
        self.tokens, self.labels = examples(64 * 80, 1)

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, at):
        return {"tokens": self.tokens[at], "labels": self.labels[at]}


def test_the_trainer_resumes():
    transformers = pytest.importorskip("transformers")

    def run(resume):
        torch.manual_seed(0)
        arguments = transformers.TrainingArguments(
            "run",
            per_device_train_batch_size=64,
            max_steps=80,
            save_steps=50,
            learning_rate=5e-3,
            use_cpu=True,
            report_to=[],
            disable_tqdm=True,
        )
        trainer = transformers.Trainer(Network(), arguments, train_dataset=Examples())
        trainer.train(resume)
        return held_out_loss(trainer.model)

    exact = run(None)
    shutil.copytree("run/checkpoint-50", "original")
    assert through_dusq("run/checkpoint-50")[1] > 5.5
    for name in set(os.listdir("original")) - {"model.safetensors", "optimizer.pt"}:
        with open(f"original/{name}", "rb") as old, open(f"run/checkpoint-50/{name}", "rb") as new:
            assert old.read() == new.read(), name
    assert 0 < abs(run("run/checkpoint-50") - exact) < 0.005


def test_lightning_resumes():
    lightning = pytest.importorskip("lightning")

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.network = Network()

        def training_step(self, batch):
            return self.network(**batch)

        def configure_optimizers(self):
            return OPTIMIZERS["AdamW"](self.parameters())

    def run(epochs, resume=None):
        torch.manual_seed(0)
        module = Module()
        trainer = lightning.Trainer(accelerator="cpu", max_epochs=epochs, barebones=True)
        trainer.fit(module, torch.utils.data.DataLoader(Examples(), 64), ckpt_path=resume)
        trainer.save_checkpoint(f"{epochs}.ckpt")
        return held_out_loss(module.network)

    run(1)
    exact = run(2, "1.ckpt")
    assert through_dusq("1.ckpt")[1] >= 6
    assert 0 < abs(run(2, "1.ckpt") - exact) < 0.02


def test_a_detached_link_needs_no_base(weights):
    tensors = {"a.weight": weights(64, 64), "b.weight": weights(64, 64)}
    dusq.save_file(tensors, "0.dusq")
    dusq.save_file({name: 1.1 * it for name, it in tensors.items()}, "1.dusq", base="0.dusq")
    before = dusq.load_file("1.dusq", base="0.dusq")
    assert dusq.detach("1.dusq")["bases"] == ["0.dusq"]
    os.remove("0.dusq")
    assert all((it == before[name]).all() for name, it in dusq.load_file("1.dusq").items())
