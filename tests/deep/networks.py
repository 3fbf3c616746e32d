"""Small seeded networks and loaders."""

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
