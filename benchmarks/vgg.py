"""A small VGG-style network, and its training from scratch."""

import torch
from torch import nn
from torch.utils.data import DataLoader

EPOCHS = 10


class SmallVGG(nn.Module):
    """Three pairs of 3 × 3 convolutions, one hidden layer of 512 units and two logits."""

    def __init__(self):
        super().__init__()
        layers, channels = [], 3
        for width in (16, 32, 64):
            for _ in range(2):
                convolution = nn.Conv2d(channels, width, 3, padding=1, bias=False)
                layers += [convolution, nn.BatchNorm2d(width), nn.ReLU(inplace=True)]
                channels = width
            layers.append(nn.MaxPool2d(2))
        self.convolutions = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(4), nn.Flatten())
        self.hidden = nn.Sequential(nn.Linear(16 * channels, 512), nn.ReLU(), nn.Dropout(0.5))
        self.head = nn.Linear(512, 2)

    def forward(self, pictures):
        pixels = (pictures / 127.5 - 1).contiguous(memory_format=torch.channels_last)
        return self.head(self.hidden(self.convolutions(pixels)))


def train(dataset, seed, device):
    """Return the weights after SGD with momentum at a constant rate, on mirrored pictures."""
    torch.manual_seed(seed)
    model = SmallVGG().to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9, weight_decay=5e-4)
    for _ in range(EPOCHS):
        for pictures, labels in DataLoader(dataset, batch_size=64, shuffle=True):
            mirrored = torch.rand(len(pictures), 1, 1, 1) < 0.5
            logits = model(torch.where(mirrored, pictures.flip(3), pictures).to(device))
            optimizer.zero_grad()
            nn.functional.cross_entropy(logits, labels.to(device)).backward()
            optimizer.step()
    return model.state_dict()
