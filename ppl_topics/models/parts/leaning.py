"""How a document's label shifts the Dirichlet that its words give it."""

import torch
from torch import Tensor


@torch.no_grad()
def leaning(gamma: Tensor, labels: Tensor, coefficients: Tensor, precision: Tensor | None) -> Tensor:
    """One Newton step. Dirichlet(γ) tilted by exp(g·θ) is near γ_k·exp((g_k − g·Eθ) / (Σγ + 1)). Here g is the
    gradient of the label's log likelihood, damped by its curvature times the scores' variance under γ.

    A real label has a `precision`. Otherwise `coefficients` has one column for a binary label, or one for each class.
    """
    size = gamma.sum(1, keepdim=True)
    scores = gamma / size @ coefficients
    variance = (gamma / size @ coefficients.square() - scores.square()).clamp_min(0) / (size + 1)
    y = labels.nan_to_num()[:, None]
    if precision is not None:
        slope, curvature = precision * (y - scores), precision
    else:
        binary = scores.shape[1] == 1
        mean = scores.sigmoid() if binary else scores.softmax(1)
        y = y if binary else (y == torch.arange(scores.shape[1], device=y.device)).to(y)
        slope, curvature = y - mean, mean * (1 - mean)
    step = torch.where(labels.isnan()[:, None], 0, slope / (1 + curvature * variance))
    tilt = (step @ coefficients.T - (step * scores).sum(1, keepdim=True)) / (size + 1)
    return gamma * tilt.clamp(-2, 2).exp()
