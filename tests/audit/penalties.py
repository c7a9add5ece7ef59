"""The losses and penalties of `fista`, from their definitions. Each `ours` is the product's."""

import numpy as np
from scipy import special

import fastsolve as fs


def loss_and_pull(name, scores, y):
    """The mean loss and minus its gradient."""
    n = len(y)
    if name == "squared":
        return np.sum((y - scores) ** 2) / 2 / n, (y - scores) / n
    if name == "multinomial":
        logs = scores - special.logsumexp(scores, axis=1, keepdims=True)
        return -logs[np.arange(n), y].mean(), (np.eye(3)[y] - np.exp(logs)) / n
    signs = 2 * y - 1
    if name == "logistic":
        return np.logaddexp(0, -signs * scores).mean(), signs * special.expit(-signs * scores) / n
    slack = np.maximum(1 - signs * scores, 0)
    return np.mean(slack**2), 2 * signs * slack / n


def project_on_ball(x, radius):
    """By sorting (Duchi et al., 2008)."""
    sizes = np.sort(np.abs(x).ravel())[::-1]
    threshold = max(((sizes.cumsum() - radius) / np.arange(1, x.size + 1)).max(), 0)
    return np.sign(x) * np.maximum(np.abs(x) - threshold, 0)


class Net:
    def __init__(self, alpha, ratio=1.0, weights=None):
        self.ours = fs.L1(alpha, weights) if ratio == 1 else fs.ElasticNet(alpha, ratio, weights)
        self.strengths = np.minimum(alpha * (1.0 if weights is None else weights), 1e200)
        self.ratio = ratio

    def value(self, x):
        return np.sum(self.strengths * (self.ratio * np.abs(x) + (1 - self.ratio) / 2 * x**2).T)

    def prox(self, x, step):
        shrunk = np.maximum(np.abs(x.T) - step * self.ratio * self.strengths, 0)
        return np.sign(x) * (shrunk / (1 + step * (1 - self.ratio) * self.strengths)).T


class Groups:
    def __init__(self, alpha, labels, weights):
        self.ours = fs.GroupL1(alpha, labels, weights)
        self.rows = [labels == label for label in np.unique(labels)]
        self.strengths = alpha * weights

    def value(self, x):
        return self.strengths @ [np.sqrt(np.sum(x[rows] ** 2)) for rows in self.rows]

    def prox(self, x, step):
        x = x.copy()
        for rows, strength in zip(self.rows, self.strengths, strict=True):
            x[rows] *= max(1 - step * strength / (np.linalg.norm(x[rows]) + 1e-300), 0)
        return x


class Ball:
    def __init__(self, radius):
        self.ours, self.radius = fs.L1Ball(radius), radius

    def value(self, x):
        return 0 if np.abs(x).sum() <= self.radius * (1 + 1e-12) else np.inf

    def prox(self, x, step):
        return project_on_ball(x, self.radius)


class Bounds:
    def __init__(self, lower, upper):
        self.ours, self.lower, self.upper = fs.Box(lower, upper), lower, upper

    def value(self, x):
        return 0 if (self.prox(x, 0) == x).all() else np.inf

    def prox(self, x, step):
        return np.clip(x.T, self.lower, self.upper).T


class Spectrum:
    def __init__(self, alpha, shape):
        self.ours, self.alpha, self.shape = fs.Nuclear(alpha, shape), alpha, shape

    def value(self, x):
        return self.alpha * np.linalg.norm(x.reshape(self.shape).astype(float), "nuc")

    def prox(self, x, step):
        U, s, Vt = np.linalg.svd(x.reshape(self.shape), full_matrices=False)
        return (U * np.maximum(s - step * self.alpha, 0) @ Vt).reshape(x.shape)
