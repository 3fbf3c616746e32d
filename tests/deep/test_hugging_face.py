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


BART = {"vocab_size": 30, "d_model": 16, "encoder_layers": 1, "decoder_layers": 1}
WORDS = [5, 9, 11]


def language_model(name):
    torch.manual_seed(0)
    if name == "bart":
        config = transformers.AutoConfig.for_model(name, init_std=0.5, **BART)
        return transformers.AutoModelForSeq2SeqLM.from_config(config).eval()
    config = transformers.AutoConfig.for_model(name, initializer_range=0.5, **TEXT)
    return transformers.AutoModelForCausalLM.from_config(config).eval()


def prompts(side):
    """Return rows of tokens, and a batch of them that is padded on one side."""
    rows = [torch.randint(3, 30, (length,)) for length in (2, 7, 4, 5)]
    ids = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_side=side)
    return rows, {"input_ids": ids, "attention_mask": (ids > 0).long()}


@pytest.mark.parametrize("extra", [{}, {"use_cache": False}, {"logits_to_keep": 1}], ids=str)
@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("name", ["gpt2", "bart"])
def test_padding_does_not_change_the_label_words_logits(name, side, extra):
    model = language_model(name)
    rows, batch = prompts(side)
    found, _ = fb.deep.logits(model, [batch | extra], label_tokens=WORDS)
    start = {"decoder_input_ids": torch.tensor([[2]])} if name == "bart" else {}
    with torch.no_grad():
        expected = [model(input_ids=row[None], **start).logits[0, -1, WORDS] for row in rows]
    assert_allclose(found, torch.stack(expected), atol=1e-4)


def test_only_the_needed_positions_reach_the_vocabulary():
    model, widths = language_model("gpt2"), []
    model.lm_head.register_forward_hook(lambda *call: widths.append(call[2].shape[1]))
    fb.deep.logits(model, [prompts("left")[1]], label_tokens=WORDS)
    assert max(widths) <= 4  # one for each row, of 7


def test_an_offloaded_model_is_audited(tmp_path):
    model = language_model("gpt2")
    model.save_pretrained(tmp_path / "model")
    offloaded = transformers.AutoModelForCausalLM.from_pretrained(
        tmp_path / "model", device_map={"": "disk"}, offload_folder=tmp_path / "offloaded"
    )
    data = [prompts("left")[1] | {"labels": torch.tensor([0, 1, 2, 0])}]
    found, expected = (
        fb.deep.logits(each, data, label_tokens=WORDS)[0] for each in (offloaded, model)
    )
    assert_allclose(found, expected, atol=1e-5)
    assert fb.deep.audit(offloaded, data, label_tokens=WORDS).n_rows == 4
