"""AdamW by PyTorch's functional interface, because `torch.optim.AdamW` spends seconds on imports."""

from collections.abc import Iterable

import torch
from torch.optim.adamw import adamw


class AdamW:
    def __init__(self, parameters: Iterable[torch.Tensor], weight_decay: float, max_norm: float) -> None:
        self.weight_decay, self.max_norm = weight_decay, max_norm
        # Each parameter with its first moment, its second moment and its step count.
        self._states = [
            (value, torch.zeros_like(value), torch.zeros_like(value), value.new_zeros(()))
            for value in parameters
        ]

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        """Clip the gradients to `max_norm`, update the parameters that have one, and clear them."""
        states = [(state[0].grad, *state) for state in self._states if state[0].grad is not None]
        gradients, parameters, first_moments, second_moments, step_counts = map(
            list, zip(*states, strict=True)
        )
        norm = torch.stack([gradient.ravel().dot(gradient.ravel()) for gradient in gradients]).sum().sqrt()
        if norm.is_cuda or norm > self.max_norm:  # On a GPU, the comparison would wait for the kernels.
            torch._foreach_mul_(gradients, (self.max_norm / (norm + 1e-6)).clamp(max=1))
        adamw(
            *(parameters, gradients, first_moments, second_moments, [], step_counts),
            lr=learning_rate,
            weight_decay=self.weight_decay,
            beta1=0.9,
            beta2=0.999,
            eps=1e-8,
            fused=True,
            amsgrad=False,
            maximize=False,
        )
        for parameter in parameters:
            parameter.grad = None
