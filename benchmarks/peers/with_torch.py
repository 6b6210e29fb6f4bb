"""Our forward objective and our smoother's ELBO, on the same networks, in PyTorch."""

import numpy as np
import torch
from contest import arrays, cores, enter
from torch import nn
from torch.nn import functional

torch.set_num_threads(cores())
torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.benchmark = True
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
LATENT, ACTIONS = 32, 3


class Patches(nn.Module):
    """Patches that do not overlap are convolutions whose stride is their side."""

    def __init__(self):
        super().__init__()
        self.early = nn.Sequential(
            nn.Conv2d(3, 16, 4, 4), nn.ReLU(True), nn.Conv2d(16, 32, 2, 2), nn.ReLU(True)
        )
        self.where = nn.Sequential(nn.Conv2d(32, 32, 2, 2), nn.ReLU(True), *dense(128))
        self.what = nn.LayerNorm(32)

    def forward(self, x):
        x = self.early(x)
        return torch.cat([self.where(x), self.what(10 * x.mean((2, 3)))], 1)


def dense(width):
    return nn.Flatten(), nn.LazyLinear(width), nn.LayerNorm(width), nn.ReLU()


def convolutions(*layers):
    """Each is (channels, side, stride, padding)."""
    return [part for own in layers for part in (nn.LazyConv2d(*own), nn.ReLU(True))]


NETWORKS = {
    "patches": Patches,
    "convolutional": lambda: nn.Sequential(
        *convolutions((32, 8, 4, 2), (64, 4, 2, 1), (64, 3, 1, 1)), *dense(256)
    ),
    "own": lambda: nn.Sequential(*convolutions((32, 3, 2), *[(32, 3, 1)] * 3), nn.Flatten()),
    "paper": lambda: nn.Sequential(
        *convolutions((32, 5, 2, 1), (64, 3, 2, 1), (128, 3, 2, 1), (256, 3, 2, 1), (256, 4, 1, 0)),
        nn.Flatten(),
    ),
}


class Forward(nn.Module):
    def __init__(self, network):
        super().__init__()
        self.mean = nn.Sequential(NETWORKS[network](), nn.LazyLinear(LATENT))
        self.log_sd = nn.Parameter(torch.full((LATENT,), -2.0))
        self.change = nn.Sequential(nn.Linear(LATENT + ACTIONS, 128), nn.ReLU(), nn.Linear(128, LATENT))
        self.maps = nn.Parameter(torch.zeros((ACTIONS + 1) * LATENT, LATENT))

    def encode(self, frames):
        mean = self.mean(frames.permute(0, 3, 1, 2) / 255)
        return mean + self.log_sd.exp() * torch.randn_like(mean), mean

    def forward(self, frames, taken, price):
        z, mean = self.encode(frames)
        (now, later), rows = z.chunk(2), torch.arange(len(taken), device=DEVICE)
        actions = functional.one_hot((taken + rows[:ACTIONS, None]) % ACTIONS, ACTIONS).float()
        now = now.expand(ACTIONS, -1, -1)
        products = (functional.pad(actions, (0, 1), value=1)[..., None] * now[..., None, :]).flatten(-2)
        predicted = now + self.change(torch.cat([now, actions], -1)) + products @ self.maps
        contrast = functional.cross_entropy(predicted[0] @ later.T - 0.5 * later.square().sum(1), rows)
        action = functional.cross_entropy(-0.5 * (predicted - later).square().sum(-1).T, 0 * rows)
        cost = 0.5 * (mean.square() + (2 * self.log_sd).exp() - 1 - 2 * self.log_sd).sum(1).mean()
        return contrast + action + price * cost


def descend(model, loss_at, steps, rate, clip=False):
    """Adam, on our schedule."""
    optimiser = torch.optim.Adam(model.parameters(), fused=True)
    for step in range(steps):
        progress = (step + 0.5) / steps
        optimiser.param_groups[0]["lr"] = rate * min(progress / 0.02, (1 - progress) / 0.4, 1)
        optimiser.zero_grad()
        loss_at(progress).backward()
        if clip:
            nn.utils.clip_grad_norm_(model.parameters(), 1, foreach=True)
        optimiser.step()
    next(model.parameters()).cpu()  # waits for a GPU


def encoder(data, network, steps, batch=128, scored=False, seed=0, rate=3e-3, compiled=False):
    frames, actions, lengths, labels, visible = arrays(
        data, "observations", "actions", "lengths", "labels", "visible"
    )
    sources = np.arange(len(actions)) + np.repeat(np.arange(len(lengths)), lengths)
    frames, actions, sources = (torch.from_numpy(own).to(DEVICE) for own in (frames, actions, sources))

    def work():
        torch.manual_seed(seed)
        model = Forward(network).to(DEVICE)
        model.encode(frames[:2])
        model.to(memory_format=torch.channels_last)
        loss = torch.compile(model, mode="reduce-overhead") if compiled else model

        def loss_at(progress):
            drawn = torch.randint(len(actions) * 8 // 10, (batch,), device=DEVICE)
            pairs = frames.index_select(0, torch.cat([sources[drawn], sources[drawn] + 1]))
            price = torch.full((), np.interp(progress, (0.2, 0.6), (0, 0.01)), device=DEVICE)
            return loss(pairs, actions[drawn].long(), price)

        descend(model, loss_at, steps, rate)
        return (lambda: fruit_score(model)) if scored else None

    @torch.no_grad()
    def fruit_score(model):
        from sklearn.neural_network import MLPRegressor

        rows = np.flatnonzero(visible[:, 2])
        z = torch.cat([model.encode(frames[own])[0] for own in np.array_split(rows, 200)]).cpu().numpy()
        z, x, cut = (z - z.mean(0)) / z.std(0), labels[rows, 2] / 13 - 2.3, len(rows) * 9 // 10
        return (
            MLPRegressor(hidden_layer_sizes=(64, 64), early_stopping=True)
            .fit(z[:cut], x[:cut])
            .score(z[cut:], x[cut:])
        )

    return work


class Mapping(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.hidden, self.out = nn.Linear(inputs, 64), nn.Linear(inputs + 64, outputs)

    def forward(self, *parts):
        x = torch.cat(parts, -1)
        return self.out(torch.cat([x, self.hidden(x).relu()], -1))


class Smoother(nn.Module):
    """For continuous observations and rewards, in episodes of one length."""

    def __init__(self, seen, acts, size=8, memory=32):
        super().__init__()
        inputs, outputs, self.size = memory + acts + 2 + seen, size * (size + 2), size
        self.reader, self.reading = nn.GRU(seen + acts, memory), nn.Linear(memory, memory)
        self.future, self.context = nn.GRU(inputs, memory), nn.Linear(inputs + memory + 1, 64)
        self.first, self.initial = Mapping(inputs + memory + 1, outputs), nn.Parameter(torch.zeros(2 * size))
        self.state, self.correction = nn.Linear(2 * size, 64, bias=False), nn.Linear(64, outputs)
        self.transition = Mapping(size + acts, 2 * size)
        self.observation, self.reward = Mapping(size, 2 * seen), Mapping(size + acts, 2)
        for layer in (self.first.out, self.correction, self.transition.out):
            layer.weight.data *= 0.1

    def forward(self, seen, actions, rewards):
        """Each is [time, episodes, ...]."""
        size, ones = self.size, torch.ones_like(rewards)
        readings = self.reading(self.reader(torch.cat([seen, actions], -1))[0])
        inputs = torch.cat([readings, actions, rewards, ones, seen], -1)
        context = torch.cat([inputs, self.future(inputs.flip(0))[0].flip(0), ones.cumsum(0) / len(ones)], -1)
        (mean, raw), outputs, zs, every = self.initial.chunk(2), self.first(context[0]), [], []
        for own, action, noise in zip(
            self.context(context), actions, torch.randn(*seen.shape[:2], size, device=DEVICE), strict=True
        ):
            if zs:
                change, raw = self.transition(zs[-1], action).chunk(2, -1)
                mean = zs[-1] + change
                outputs = self.correction((own + self.state(torch.cat([zs[-1], mean], -1))).relu())
            shift, log_scale, lower = self.parts(outputs)
            zs.append(
                mean + positive(raw) * (shift + log_scale.exp() * noise + (lower * noise[:, None]).sum(-1))
            )
            every.append(outputs)
        z, (shift, log_scale, lower) = torch.stack(zs), self.parts(torch.stack(every))
        divergence = (shift.square() + (2 * log_scale).exp() + lower.square().sum(-1) - 1) / 2 - log_scale
        misfit = surprise(self.observation(z), seen) + surprise(self.reward(z, actions)[1:], rewards[1:])
        return (misfit + divergence.sum()) / seen.shape[1]

    def parts(self, outputs):
        shift, log_scale, lower = outputs.split([self.size, self.size, self.size**2], -1)
        return shift, log_scale.clamp(-6, 2), lower.unflatten(-1, (self.size, self.size)).tril(-1)


def positive(raw):
    return 0.01 + functional.softplus(raw)


def surprise(outputs, values):
    mean, raw = outputs.chunk(2, -1)
    return (((values - mean) / positive(raw)).square() / 2 + positive(raw).log()).sum()


def state_space(data, steps):
    *columns, lengths = arrays(data, "observations", "actions", "rewards", "lengths")
    seen, *rest = (
        torch.tensor((own - own.mean(0)) / own.std(0)).reshape(len(lengths), len(own) // len(lengths), -1)
        for own in columns
    )
    columns = [
        own.transpose(0, 1).to(DEVICE) for own in (seen, *(functional.pad(own, (0, 0, 1, 0)) for own in rest))
    ]

    def work():
        model = Smoother(columns[0].shape[-1], columns[1].shape[-1]).to(DEVICE)

        def loss_at(_):
            drawn = torch.randint(len(lengths), (32,), device=DEVICE)
            return model(*(own[:, drawn] for own in columns))

        descend(model, loss_at, steps, 3e-3, clip=True)

    return work


enter(encoder=encoder, state_space=state_space)
