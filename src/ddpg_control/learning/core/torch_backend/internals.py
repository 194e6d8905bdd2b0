"""Every call to a private API of torch.

A small update is bound by call overhead, not by arithmetic. The public equivalents go
through autograd or `torch.optim`, which cost more than the operation.
"""

from typing import Any

import torch
from torch import Tensor

from ddpg_control.learning.core.networks import ADAM_EPSILON, BETA1, BETA2, LAYER_NORM_EPSILON


def tanh_backward(gradient: Tensor, output: Tensor) -> Tensor:
    """gradient · (1 - output²), in one kernel."""
    return torch.ops.aten.tanh_backward.default(gradient, output)


def relu_backward(gradient: Tensor, output: Tensor) -> Tensor:
    """gradient · (output > 0), in one kernel."""
    return torch.ops.aten.threshold_backward.default(gradient, output, 0)


def layer_norm(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return `x` standardised along its last axis, its mean, and 1 / std."""
    return torch.native_layer_norm(x, x.shape[2:], None, None, LAYER_NORM_EPSILON)


def layer_norm_backward(gradient: Tensor, x: Tensor, mean: Tensor, inverse_std: Tensor) -> Tensor:
    return torch.ops.aten.native_layer_norm_backward.default(
        gradient, x, x.shape[2:], mean, inverse_std, None, None, (True, False, False)
    )[0]


def step_fused_adam(
    weights: Tensor, gradient: Tensor, moments: tuple[Tensor, Tensor], count: Tensor, rate: Tensor
) -> None:
    """Take one step in place. Importing `torch.optim` would add a second to every run."""
    options: Any = {"eps": ADAM_EPSILON, "weight_decay": 0.0, "amsgrad": False, "maximize": False}
    tensors: Any = [weights], [gradient], [moments[0]], [moments[1]], [], [count]
    torch._fused_adam_(*tensors, lr=rate, beta1=BETA1, beta2=BETA2, **options)


def cpu_has_bfloat16() -> bool:
    return torch.cpu._is_avx512_bf16_supported()
