"""Time PhenoFormer's training step beside the same network on nn.TransformerEncoderLayer.

Both run on one thread, with input noise, dropout and Adam.

Usage: python benchmarks/phenoformer_step.py
"""

import time

import numpy as np
import torch
from torch import nn

from phenocli.forecasting.data import DRIVERS, FIRST_DAY
from phenocli.forecasting.phenoformer.network import (
    HEADS,
    HIDDEN,
    WIDTH,
    Transformer,
    position_encoding,
)
from phenocli.forecasting.phenoformer.training import (
    BATCH,
    DROPOUT,
    LEARNING_RATE,
    NOISE,
    Stepper,
    loss_weights,
    small_matrices,
)
from phenocli.seasons.calendar import DAYS

CPU = torch.device("cpu")
TARGETS = 1, 9, 15  # variants a, b and c on the Swiss spring data
ROUNDS = 5


class PlainPhenoFormer(nn.Module):
    """The network as published, from torch's own layers."""

    def __init__(self, inputs, tokens, first_day):
        super().__init__()
        self.positions = position_encoding(first_day)
        self.embedding = nn.Linear(inputs, WIDTH)
        self.tokens = nn.Parameter(torch.rand(tokens, WIDTH))
        self.layer = nn.TransformerEncoderLayer(WIDTH, HEADS, HIDDEN, DROPOUT, batch_first=True)
        self.readout = nn.Linear(WIDTH, tokens)  # row k is token k's own map

    def sequence(self, inputs):
        tokens = self.tokens.expand(len(inputs), -1, -1)
        return torch.cat([tokens, self.embedding(inputs.mT) + self.positions], dim=1)

    def forward(self, inputs):
        rows = self.layer(self.sequence(inputs))[:, : len(self.tokens)]
        return (rows * self.readout.weight).sum(dim=-1) + self.readout.bias


def plain_step(inputs, days, weights):
    network = PlainPhenoFormer(len(DRIVERS), days.shape[1], FIRST_DAY["spring"])
    optimiser = torch.optim.Adam(network.parameters(), LEARNING_RATE, fused=True)

    def step():
        optimiser.zero_grad()
        outputs = network(inputs + NOISE * torch.randn_like(inputs))
        (weights * (outputs - days) ** 2).sum().backward()
        optimiser.step()

    return step


def own_step(inputs, days, weights):
    network = Transformer(len(DRIVERS), days.shape[1], FIRST_DAY["spring"], CPU)
    stepper = Stepper(network, len(DRIVERS), np.random.default_rng(0), CPU)
    sequences = network.sequences(inputs)
    return lambda: stepper.step(sequences, days, weights)


def cpu_ms(step, repeats):
    """Return the time of a step in the median round, after one step that warms up."""
    step()
    rounds = []
    for _ in range(ROUNDS):
        start = time.process_time()
        for _ in range(repeats):
            step()
        rounds.append((time.process_time() - start) / repeats)
    return 1000 * float(np.median(rounds))


def main():
    print("| targets | nn.TransformerEncoderLayer, ms | phenocli, ms | ratio |\n|---|---|---|---|")
    for targets in TARGETS:
        days = torch.randn(BATCH, targets)
        batch = torch.randn(BATCH, len(DRIVERS), DAYS), days, loss_weights(days.isfinite())
        with small_matrices():
            plain, own = cpu_ms(plain_step(*batch), 1), cpu_ms(own_step(*batch), 100)
        print(f"| {targets} | {plain:.0f} | {own:.2f} | {plain / own:.0f} |")


if __name__ == "__main__":
    main()
