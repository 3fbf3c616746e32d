"""The model that debias returns runs its edit, and keeps it when saved."""

import pytest

import fastbias as fb

from .networks import biased, figures, sentences, torch, transformer


@pytest.mark.parametrize(
    "wrap", [lambda call: torch.compile(call, backend="eager"), torch.no_grad()]
)
def test_a_forward_that_is_bound_to_the_original(wrap):
    model, x, y = biased()
    model.forward = wrap(model.forward)
    with pytest.raises(ValueError, match=r"no effect.*del model\.forward"):
        fb.deep.debias(model, [(x, y)])
    del model.forward
    new, expert = fb.deep.debias(model, [(x, y)])
    assert figures(model, x, y) != figures(new, x, y) == (expert.train_bias, expert.train_accuracy)


def test_a_forward_argument_that_ignores_its_model():
    model, x, y = biased()
    with pytest.raises(ValueError, match="must call the model that it is given"):
        fb.deep.debias(model, [(x, y)], forward=lambda _, batch: model(batch[0]))


def test_a_head_that_reloads_its_weights():
    model, x, y = biased()
    stored = {name: value.clone() for name, value in model[2].state_dict().items()}

    def reload(head, inputs):
        head.load_state_dict(stored)

    model[2].register_forward_pre_hook(reload)
    with pytest.raises(ValueError, match="no effect"):
        fb.deep.debias(model, [(x, y)])


@pytest.mark.parametrize("through", ["peft", "transformers"])
def test_an_adapter_that_leaves_out_the_head_is_refused(through):
    peft, model = pytest.importorskip("peft"), transformer("bert")
    config = peft.LoraConfig(target_modules=["query"])
    if through == "peft":
        model = peft.get_peft_model(model, config)
    else:
        model.add_adapter(config)
    with pytest.raises(ValueError, match=r"would lose the edit.*modules_to_save"):
        fb.deep.debias(model, [sentences()])


@pytest.mark.parametrize(
    "options", [{"task_type": "SEQ_CLS"}, {"modules_to_save": ["classifier"]}, {}]
)
def test_each_advised_way_keeps_the_edit(options, tmp_path):
    peft, x, y = pytest.importorskip("peft"), sentences()["input_ids"], torch.arange(60) % 2
    model = peft.get_peft_model(
        transformer("bert"), peft.LoraConfig(target_modules=["query"], **options)
    )
    model = model if options else model.merge_and_unload()
    new, expert = fb.deep.debias(model, [(x, y)], method="refit", guard=False)
    new.save_pretrained(tmp_path)
    if options:
        reloaded = peft.PeftModel.from_pretrained(transformer("bert"), tmp_path)
    else:
        reloaded = type(model).from_pretrained(tmp_path)
    logits = reloaded(x).logits
    assert torch.equal(logits, new.eval()(x).logits)
    assert not torch.equal(logits, model.eval()(x).logits)
    assert fb.bias_amplification(y, logits.argmax(1)) == expert.train_bias


def test_a_head_that_is_tied_to_the_embeddings_is_never_edited():
    model, data = transformer("gpt2", "CausalLM"), [sentences()]
    with pytest.raises(ValueError, match=r"fastbias\.deep\.offsets"):
        fb.deep.debias(model, data, shares=[1 / 30] * 30)
    with pytest.raises(ValueError, match=r"shared with another layer.*fastbias\.deep\.offsets"):
        fb.deep.debias(model, data, forward=lambda m, b: m(**b).logits[:, -1], shares=[1 / 30] * 30)
