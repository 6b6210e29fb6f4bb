"""Your own encoder: audit a PyTorch network, and hand it to SAC. It needs `pip install torch`.

python examples/own_encoder.py
"""

import torch
from torch import nn

import suffice

torch.manual_seed(0)
network = nn.Sequential(nn.Conv2d(3, 8, 4, 4), nn.ReLU(), nn.Flatten(), nn.Linear(8 * 16 * 16, 32)).eval()


@torch.no_grad()
def encoder(frames):
    """From uint8 [batch, height, width, channels] to [batch, features]."""
    return network(torch.from_numpy(frames).permute(0, 3, 1, 2) / 255).numpy()


data = suffice.collect("catcher", steps=20_000)
print(suffice.probe(encoder, data))
print(suffice.control(encoder, "catcher", steps=64_000))
