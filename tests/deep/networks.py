"""Small seeded networks and loaders."""

import copy

import pytest

torch = pytest.importorskip("torch")
nn = torch.nn


def convnet(n_logits=2):
    torch.manual_seed(n_logits)
    model = nn.Sequential(
        nn.Conv2d(2, 4, 3),
        nn.ReLU(inplace=True),
        nn.BatchNorm2d(4),
        nn.Flatten(),
        nn.Dropout(0.5),
        nn.Linear(36, 12),
        nn.Tanh(),
        nn.Linear(12, n_logits),
    )
    model[2].running_mean.normal_()
    return model


def pictures(n_classes=2, n=23):
    generator = torch.Generator().manual_seed(0)
    return torch.randn(n, 2, 5, 5, generator=generator), torch.arange(n) % n_classes


def loader(*columns, batch_size=7, **options):
    dataset = torch.utils.data.TensorDataset(*columns)
    return torch.utils.data.DataLoader(dataset, batch_size=batch_size, **options)


def biased(n_logits=2, n=600):
    """Return (model, x, y). Forty noise features push the model toward class 1."""
    torch.manual_seed(0)
    n_classes = max(n_logits, 2)
    y = torch.arange(n) % n_classes
    x = torch.randn(n, n_classes + 40)
    x[torch.arange(n), y] += 2.5
    weight = torch.cat([torch.eye(n_classes), 0.05 * torch.rand(n_classes, 40)], 1)
    weight[1, n_classes:] += 0.06
    model = nn.Sequential(nn.Dropout(0.5), nn.ReLU(), nn.Linear(x.shape[1], n_logits))
    with torch.no_grad():
        model[2].weight.copy_(weight[1] - weight[0] if n_logits == 1 else weight)
    return model, x, y


def figures(model, x, y):
    """Return the model's bias toward class 1 and its accuracy."""
    with torch.no_grad():
        logits = model.eval()(x)
    predicted = (logits[:, 0] > 0).long() if logits.shape[1] == 1 else logits.argmax(1)
    excess = (predicted == 1).double() - (y == 1).double()
    return excess.mean().item(), (predicted == y).double().mean().item()


def penultimate(model, x):
    with torch.no_grad():
        return model.eval()[:-1](x).numpy()


class Wrapped(nn.Module):
    def __init__(self, inner, wrap):
        super().__init__()
        self.inner, self.wrap = inner, wrap

    def forward(self, pixels):
        return self.wrap(self.inner(pixels))


class Averaged(nn.Module):
    """The mean of two networks' outputs, which no one head gives."""

    def __init__(self, inner):
        super().__init__()
        self.first, self.second = inner, copy.deepcopy(inner)
        for parameter in self.second.parameters():
            parameter.data *= 0.5

    def forward(self, x):
        return (self.first(x) + self.second(x)) / 2


def transformer(name, kind="SequenceClassification", **options):
    """Return a tiny, randomly initialised model of one of Hugging Face's own classes."""
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    tokens = {"vocab_size": 30, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 1}
    options = sizes | tokens | {"intermediate_size": 8, "initializer_range": 0.3} | options
    config = transformers.AutoConfig.for_model(name, **options)
    torch.manual_seed(0)
    model = getattr(transformers, f"AutoModelFor{kind}").from_config(config).eval()
    if name in ("gpt2", "llama"):  # trained decoders have a few large, steady activations
        model.get_input_embeddings().weight.data[:, 0] = 30
    return model


def sentences(n=60, length=6):
    """Return token ids of unequal lengths, padded on the right, as a model's arguments."""
    generator = torch.Generator().manual_seed(0)
    mask = torch.arange(length) < torch.randint(2, length + 1, (n, 1), generator=generator)
    tokens = torch.randint(2, 30, (n, length), generator=generator)
    return {"input_ids": tokens * mask, "attention_mask": mask.long()}


def attributes(n=600):
    """Return (model, x, y) for three labels. The first is over-predicted, and the last under."""
    torch.manual_seed(0)
    y = (torch.rand(n, 3) < 0.5).long()
    model = nn.Linear(3, 3)
    model.weight.data, model.bias.data = torch.eye(3), torch.tensor([1.0, 0, -1.5])
    return model, 3 * (y - 0.5) + torch.randn(n, 3), y


def stored_outputs(data_file, name):
    """Return a real text model's head, the features that entered it and their labels, shuffled."""
    from benchmarks.heads import load_outputs

    head, F, y = load_outputs(data_file(f"outputs/{name}.npz"))
    order = torch.randperm(len(y), generator=torch.Generator().manual_seed(0))
    return head, F[order], torch.tensor(y)[order]
