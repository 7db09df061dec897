"""torch's fused Adam, called as a function.

`torch.optim.Adam` imports torch's compiler on first use. Its first step took 1.4 s, and this one's 1 ms (torch 2.13).
"""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.optim.adam import adam


class Adam:
    def __init__(
        self, parameters: Iterable[Tensor], betas: tuple[float, float] = (0.9, 0.999), maximize: bool = False
    ) -> None:
        self.parameters, self._betas, self._maximize = list(parameters), betas, maximize
        self.state: dict[Tensor, dict[str, Tensor]] = {}

    def moments(self, parameter: Tensor) -> dict[str, Tensor]:
        """Made on first use. The kernel trusts their shapes, and that they lie in memory as the parameter does."""
        if parameter not in self.state:
            step = torch.zeros((), dtype=torch.float32, device=parameter.device)
            self.state[parameter] = {name: torch.zeros_like(parameter) for name in ("exp_avg", "exp_avg_sq")}
            self.state[parameter]["step"] = step
        return self.state[parameter]

    @torch.no_grad()
    def step(self, rate: float, divisor: Tensor | None = None, skip: Tensor | None = None) -> None:
        """Move the parameters that have a gradient, and clear it. `divisor` and `skip` (0 or 1) are float32 scalars on
        the device, by which the gradients are divided or the step is left out without a wait for it."""
        moving = [parameter for parameter in self.parameters if parameter.grad is not None]
        gradients = [parameter.grad for parameter in moving if parameter.grad is not None]
        means, squares, steps = ([self.moments(p)[name] for p in moving] for name in ("exp_avg", "exp_avg_sq", "step"))
        adam(
            moving, gradients, means, squares, [], steps, fused=True, grad_scale=divisor, found_inf=skip,
            amsgrad=False, beta1=self._betas[0], beta2=self._betas[1], lr=rate, weight_decay=0, eps=1e-8,
            maximize=self._maximize,
        )  # fmt: skip
        for parameter in moving:
            parameter.grad = None
