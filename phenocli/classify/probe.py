"""Probe mode: a linear head on the embeddings of a frozen backbone."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from phenocli.classify.network import Network
from phenocli.models.embeddings import Embeddings
from phenocli.models.metrics import Floats, balancing_weights
from phenocli.models.splits import Indices

_INVERSE_PENALTY = 0.1


@dataclass(frozen=True)
class LinearHead:
    weights: Floats  # (classes, features)
    bias: Floats

    def probabilities(self, embeddings: Embeddings) -> Floats:
        return np.asarray(softmax(embeddings @ self.weights.T + self.bias, axis=1))

    def install(self, network: Network) -> None:
        state = {"weight": torch.from_numpy(self.weights), "bias": torch.from_numpy(self.bias)}
        network.head.load_state_dict(state)


def fit_head(embeddings: Embeddings, targets: Indices, classes: int) -> LinearHead:
    """Fit logistic regression with every class weighing the same."""
    mean, spread = embeddings.mean(axis=0), embeddings.std(axis=0)
    # The floor keeps a feature that hardly varied in training from deciding later.
    scale = np.hypot(spread, spread.mean()) + 1e-6
    regression = LogisticRegression(C=_INVERSE_PENALTY, max_iter=1000).fit(
        (embeddings - mean) / scale, targets, sample_weight=balancing_weights(targets)
    )
    weights, bias = np.zeros((classes, len(mean))), np.full(classes, -1e4)
    bias[regression.classes_] = 0
    fitted = regression.classes_[-len(regression.coef_) :]  # of two classes, only the second
    weights[fitted] = regression.coef_ / scale
    bias[fitted] = regression.intercept_ - weights[fitted] @ mean
    return LinearHead(weights, bias)
