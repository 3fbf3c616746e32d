"""Debias, save the usual way, load in a new process, and get the reported figures."""

import subprocess
import sys
from pathlib import Path

import pytest

import fastbias as fb

from .networks import convnet, pictures, sentences, torch, transformer


def timm_resnet():
    torch.manual_seed(0)
    return pytest.importorskip("timm").create_model("test_resnet", in_chans=2, num_classes=3)


def lora():
    peft = pytest.importorskip("peft")
    config = peft.LoraConfig(task_type="SEQ_CLS", init_lora_weights=False)
    return peft.get_peft_model(transformer("llama", num_labels=3), config)


MODELS = {
    "plain": lambda: convnet(3),
    "timm": timm_resnet,
    "encoder": lambda: transformer("bert", num_labels=3),
    "decoder": lambda: transformer("gpt2", num_labels=3),
    "lora": lora,
    "compiled": lambda: torch.compile(convnet(3), backend="eager"),
    "float16": lambda: convnet(3).half(),
    "bfloat16": lambda: transformer("bert", num_labels=3).bfloat16(),
}
METHODS = ["auto", "shift", "refit"]


def labels_for(model):
    """Return unequal classes that the features can tell apart, and the head was not made for."""
    F, _ = fb.deep.features(model, [inputs_for(model)])
    return torch.tensor(F[:, F.std(0).argmax()].argsort().argsort() // 15).clamp(max=2)


def predict(model):
    model.eval()
    x = inputs_for(model)
    return (model(**x).logits if hasattr(model, "config") else model(x)).argmax(1)


def inputs_for(model):
    if hasattr(model, "config"):
        return sentences(90)
    return pictures(n=90)[0].to(next(model.parameters()).dtype)


def load(name, path):
    model = MODELS[name]()
    if name == "lora":
        return type(model).from_pretrained(transformer("llama", num_labels=3), path)
    if hasattr(model, "config"):
        return type(model).from_pretrained(path, dtype=model.dtype)
    model.load_state_dict(torch.load(path))
    return model


def predict_all(folder):
    paths = list(Path(folder).iterdir())
    predictions = {path.name: predict(load(path.stem, path)) for path in paths}
    torch.save(predictions, Path(folder) / "predictions")


@pytest.fixture(scope="module")
def round_trips(tmp_path_factory):
    """Return each case's result, and its predictions before saving and after loading."""
    folder, cases = tmp_path_factory.mktemp("saved"), {}
    for name, make in MODELS.items():
        try:
            model = make()
        except pytest.skip.Exception:
            continue
        y = labels_for(model)
        for method in METHODS:
            data, path = [(inputs_for(model), y)], folder / f"{name}.{method}"
            new, result = fb.deep.debias(model, data, method=method, guard=False)
            if hasattr(new, "config"):
                new.save_pretrained(path)
            else:
                torch.save(new.state_dict(), path)
            cases[path.name] = result, predict(new)
    script = f"from tests.deep.test_saving import predict_all; predict_all({str(folder)!r})"
    subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[2], check=True)
    loaded = torch.load(folder / "predictions")
    return {case: (*cases[case], loaded[case]) for case in cases}


@pytest.mark.parametrize("name", MODELS)
def test_a_new_process_gets_the_reported_figures(name, round_trips):
    model = MODELS[name]()
    original, y = predict(model), labels_for(model)
    for method in METHODS:
        result, predicted, loaded = round_trips[f"{name}.{method}"]
        assert torch.equal(loaded, predicted) and not torch.equal(loaded, original)
        assert result.train_bias == pytest.approx(fb.bias_amplification(y, loaded))
        assert result.train_accuracy == pytest.approx((loaded == y).double().mean().item())
