"""Rounding a layer's weights so that its outputs move as little as they can."""

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float32]

# Without VNNI, x86 adds two products of a byte and a weight in 16 bits, and saturates. Weights of
# 7 bits cannot reach that limit, so the gate holds on those CPUs too.
LARGEST_WEIGHT = 64
_BLOCK, _PANEL = 576, 32
_DAMPING = 0.02


def round_weights(weights: Values, samples: Values, steps: Values) -> NDArray[np.int8]:
    """Return `weights` in whole `steps`, passing each one's error on to those not yet rounded.

    `weights` is (groups, outputs, inputs), `samples` of what they read (groups, samples, inputs),
    and `steps` (groups, outputs, 1). Reference: Frantar et al. (2023), GPTQ, ICLR.
    """
    blocks = [slice(start, start + _BLOCK) for start in range(0, weights.shape[2], _BLOCK)]
    rounded = [_round_block(weights[..., b] / steps, samples[..., b]) for b in blocks]
    return np.concatenate(rounded, axis=2)


def _round_block(weights: Values, samples: Values) -> NDArray[np.int8]:
    inputs = weights.shape[2]
    moments = (samples.mT @ samples).astype(float)
    power = np.trace(moments, axis1=1, axis2=2)[:, None, None] / inputs
    moments += (_DAMPING * power + 1e-20) * np.eye(inputs)
    shares = np.linalg.cholesky(np.linalg.inv(moments), upper=True)
    shares = (shares / np.diagonal(shares, axis1=1, axis2=2)[..., None]).astype(np.float32)
    rest = np.ascontiguousarray(weights.mT)
    whole = np.empty(rest.shape, np.int8)
    for start in range(0, inputs, _PANEL):
        end = min(start + _PANEL, inputs)
        for row in range(start, end):
            whole[:, row] = np.rint(rest[:, row]).clip(-LARGEST_WEIGHT, LARGEST_WEIGHT)
            rest[:, row] -= whole[:, row]  # from here on, the row holds its error
            rest[:, row + 1 : end] -= shares[:, row, row + 1 : end, None] * rest[:, row, None]
        rest[:, end:] -= shares[:, start:end, end:].mT @ rest[:, start:end]
    return whole.mT
