"""Whole programs on particles and data, in plain NumPy style. They write into no slice."""

import math
from typing import Any


def n_body(xp: Any, position: Any, mass: Any, steps: int) -> Any:
    dt, softening, gravity = 0.01, 0.01, 1 / len(mass)
    velocity = xp.zeros_like(position)
    for _ in range(steps):
        offset = position[None, :, :] - position[:, None, :]
        squared = (offset**2).sum(axis=2) + softening
        pull = gravity * mass / (squared * xp.sqrt(squared))
        velocity += dt * (offset * pull[:, :, None]).sum(axis=1)
        position = position + dt * velocity
    return position, velocity


def k_means(xp: Any, points: Any, clusters: int, steps: int) -> Any:
    centres = points[:clusters]
    for _ in range(steps):
        distances = ((points[:, None, :] - centres[None, :, :]) ** 2).sum(axis=2)
        labels = distances.argmin(axis=1)
        members = (labels[:, None] == xp.arange(clusters)).astype(points.dtype)
        centres = members.T @ points / xp.maximum(members.sum(axis=0), 1)[:, None]
    return centres


def _normal_cdf(xp: Any, x: Any) -> Any:
    """Abramowitz and Stegun's 26.2.17, since NumPy has no ``erf``."""
    t = 1 / (1 + 0.2316419 * xp.abs(x))
    series = t * (
        0.31938153 + t * (-0.356563782 + t * (1.781477937 + t * (-1.821255978 + t * 1.330274429)))
    )
    tail = xp.exp(-0.5 * x * x) / math.sqrt(2 * math.pi) * series
    return xp.where(x > 0, 1 - tail, tail)


def black_scholes(xp: Any, spot: Any, strike: Any, years: Any) -> Any:
    rate, volatility = 0.02, 0.3
    spread = volatility * xp.sqrt(years)
    d1 = (xp.log(spot / strike) + (rate + 0.5 * volatility**2) * years) / spread
    discounted = strike * xp.exp(-rate * years)
    call = spot * _normal_cdf(xp, d1) - discounted * _normal_cdf(xp, d1 - spread)
    return call, call - spot + discounted


def mlp(xp: Any, x: Any, labels: Any, w1: Any, w2: Any, steps: int) -> Any:
    """Gradient descent on a classifier with one hidden layer."""
    rate = 0.5
    w1, w2 = w1.copy(), w2.copy()
    b1, b2 = xp.zeros_like(w1[0]), xp.zeros_like(w2[0])
    targets = (labels[:, None] == xp.arange(len(b2))).astype(x.dtype)
    for _ in range(steps):
        hidden = xp.tanh(x @ w1 + b1)
        logits = hidden @ w2 + b2
        odds = xp.exp(logits - logits.max(axis=1, keepdims=True))
        error = (odds / odds.sum(axis=1, keepdims=True) - targets) / len(x)
        hidden_error = (error @ w2.T) * (1 - hidden**2)
        w2 -= rate * (hidden.T @ error)
        b2 -= rate * error.sum(axis=0)
        w1 -= rate * (x.T @ hidden_error)
        b1 -= rate * hidden_error.sum(axis=0)
    return w1, b1, w2, b2
