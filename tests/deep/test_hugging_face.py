"""Tiny, randomly initialised models of Hugging Face's own classes."""

import pytest
from numpy.testing import assert_allclose

import fastbias as fb

from .networks import torch

transformers = pytest.importorskip("transformers")

SIZES = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
TEXT = {"vocab_size": 30, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 1, **SIZES}
MODELS = {
    "resnet": (
        {"embedding_size": 8, "hidden_sizes": [8, 16], "depths": [1, 1]},
        "resnet.embedder.pooler",
    ),
    "vit": ({"image_size": 16, "patch_size": 8, "intermediate_size": 8, **SIZES}, "vit.embeddings"),
    "bert": ({"intermediate_size": 8, **TEXT}, "bert.encoder.layer.0"),
    "gpt2": (TEXT, "transformer.h.0"),
}


@pytest.mark.parametrize("name", MODELS)
def test_debias_save_and_reload(name, tmp_path):
    torch.manual_seed(0)
    options, layer = MODELS[name]
    if "vocab_size" in options:
        kind = transformers.AutoModelForSequenceClassification
        mask = torch.arange(6) < torch.randint(2, 7, (60, 1))
        inputs = {"input_ids": torch.randint(2, 30, (60, 6)) * mask, "attention_mask": mask.long()}
    else:
        kind = transformers.AutoModelForImageClassification
        inputs = {"pixel_values": torch.randn(60, 3, 16, 16)}
    model = kind.from_config(transformers.AutoConfig.for_model(name, **options)).eval()
    labels = torch.arange(60) % 2
    data = [transformers.BatchEncoding({**inputs, "labels": labels})]

    keys = list(model.state_dict())
    new, expert = fb.deep.debias(model, data, method="expert", guard=False)
    new.save_pretrained(tmp_path)
    reloaded = kind.from_pretrained(tmp_path)
    logits = reloaded(**inputs).logits.detach()
    F, _ = fb.deep.features(model, data)
    assert expert.pruned and type(reloaded) is type(model)
    assert list(new.state_dict()) == list(model.state_dict()) == keys
    assert_allclose(logits[:, 1] - logits[:, 0], F @ expert.coef + expert.intercept, atol=1e-5)
    assert fb.bias_amplification(labels, logits.argmax(1)) == expert.train_bias

    found, outputs = fb.deep.influence(model, data, layer=layer, classes=1), []
    model.get_submodule(layer).register_forward_hook(lambda *call: outputs.append(call[2]))
    total = model(**inputs).logits[:, 1].sum()
    first = outputs[0][0] if isinstance(outputs[0], tuple) else outputs[0]
    assert_allclose(found, torch.autograd.grad(total, first)[0].mean(0), atol=1e-6)
