"""DCN from its first product on, forward and backward. `models/dcn.py` is the test oracle.

`sums` is that product: [rows, the first hidden layer, then each cross layer, then each outcome].
`weights` are those of the later hidden layers and of the logit, as [outputs, inputs].
"""

import numpy as np

from deepcross.runtime.compiled import Kernel

Arrays = tuple[np.ndarray, ...]


@Kernel
def forward(
    sums: np.ndarray,
    weights: Arrays,
    biases: Arrays,
    shifts: np.ndarray,
    draws: Arrays,
    dropout: float,
    hidden: Arrays,
    scales: np.ndarray,
) -> np.ndarray:
    """The logits. It fills the `hidden` layers' outputs, and the cross layers' `scales`."""
    x, zero, rate = sums, np.float32(0), np.float32(dropout)
    gain = np.float32(1 / (1 - dropout))
    for layer in range(len(hidden)):
        y, bias, draw = hidden[layer], biases[layer], draws[layer]
        for i in range(len(y)):
            kept = draw[i:]
            for j in range(y.shape[1]):
                y[i, j] = max(x[i, j] + bias[j], zero) * (gain if kept[j] >= rate else zero)
        x = np.dot(y, weights[layer].T)
    first, layers = hidden[0].shape[1], len(shifts)
    for i in range(len(x)):
        scales[i, 0] = 1
        for k in range(layers):
            scales[i, k + 1] = scales[i, k] * (1 + sums[i, first + k]) + shifts[k]
        for j in range(x.shape[1]):
            x[i, j] += scales[i, layers] * sums[i, first + layers + j] + biases[-1][j]
    return x


@Kernel
def backward(
    gradient: np.ndarray,
    sums: np.ndarray,
    weights: Arrays,
    dropout: float,
    hidden: Arrays,
    scales: np.ndarray,
    of_weights: Arrays,
    of_biases: Arrays,
    of_shifts: np.ndarray,
) -> None:
    """From the logits' `gradient`, fill the three that are zero, and turn `sums` into its own."""
    first, layers = hidden[0].shape[1], len(of_shifts)
    gain, zero = np.float32(1 / (1 - dropout)), np.float32(0)
    for i in range(len(sums)):
        of_scale = np.float32(0)
        for j in range(gradient.shape[1]):
            of_biases[-1][j] += gradient[i, j]
            of_scale += gradient[i, j] * sums[i, first + layers + j]
            sums[i, first + layers + j] = gradient[i, j] * scales[i, layers]
        for k in range(layers - 1, -1, -1):
            of_shifts[k] += of_scale
            growth = np.float32(1) + sums[i, first + k]
            sums[i, first + k] = of_scale * scales[i, k]
            of_scale *= growth
    for layer in range(len(hidden) - 1, -1, -1):
        y, of_bias = hidden[layer], of_biases[layer]
        np.dot(gradient.T, y, of_weights[layer])
        gradient = np.dot(gradient, weights[layer])
        for i in range(len(y)):
            for j in range(y.shape[1]):
                gradient[i, j] *= gain if y[i, j] > 0 else zero
                of_bias[j] += gradient[i, j]
    for i in range(len(sums)):
        for j in range(first):
            sums[i, j] = gradient[i, j]


@Kernel
def log_loss(logits: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> float:
    """The weighted sum of the log losses. It turns `logits` into their gradient."""
    total = 0.0
    for i in range(len(logits)):
        for j in range(logits.shape[1]):
            logit, odds = logits[i, j], np.exp(-abs(logits[i, j]))
            total += weights[i, j] * (max(logit, 0) - logit * targets[i, j] + np.log1p(odds))
            rate = (1 if logit > 0 else odds) / (1 + odds)
            logits[i, j] = weights[i, j] * (rate - targets[i, j])
    return total
