"""PyTorch's fused ops for inference with transformers, in terms of ops that torch-mlir has."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

#: What a mask's type is where it says which keys are padding.
KEY_PADDING = 1


def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    width: int,
    heads: int,
    qkv_weight: Tensor,
    qkv_bias: Tensor,
    weight: Tensor,
    bias: Tensor,
    mask: Tensor | None = None,
    need_weights: bool = True,
    average_weights: bool = True,
    mask_type: int | None = None,
) -> tuple[Tensor, Tensor | None]:
    q, k, v = (
        functional.linear(x, own_weight, own_bias).unflatten(-1, (heads, -1)).transpose(1, 2)
        for x, own_weight, own_bias in zip((query, key, value), qkv_weight.chunk(3), qkv_bias.chunk(3), strict=True)
    )
    scores = q @ k.mT * (width // heads) ** -0.5
    if mask is not None:
        scores = scores.masked_fill((mask[:, None, None] if mask_type == KEY_PADDING else mask) != 0, -torch.inf)
    weights = scores.softmax(-1)
    result = functional.linear((weights @ v).transpose(1, 2).flatten(2), weight, bias)
    return result, (weights.mean(1) if average_weights else weights) if need_weights else None


def encoder_layer(
    x: Tensor,
    width: int,
    heads: int,
    qkv_weight: Tensor,
    qkv_bias: Tensor,
    weight: Tensor,
    bias: Tensor,
    is_gelu: bool,
    normalises_first: bool,
    epsilon: float,
    norm_weight: Tensor,
    norm_bias: Tensor,
    second_norm_weight: Tensor,
    second_norm_bias: Tensor,
    up_weight: Tensor,
    up_bias: Tensor,
    down_weight: Tensor,
    down_bias: Tensor,
    mask: Tensor | None = None,
    mask_type: int | None = None,
) -> Tensor:
    def attend(x: Tensor) -> Tensor:
        return attention(x, x, x, width, heads, qkv_weight, qkv_bias, weight, bias, mask, False, False, mask_type)[0]

    def feed(x: Tensor) -> Tensor:
        activation = functional.gelu if is_gelu else functional.relu
        return functional.linear(activation(functional.linear(x, up_weight, up_bias)), down_weight, down_bias)

    for part, *norm in (attend, norm_weight, norm_bias), (feed, second_norm_weight, second_norm_bias):
        if normalises_first:
            x = x + part(functional.layer_norm(x, (width,), *norm, epsilon))
        else:
            x = functional.layer_norm(x + part(x), (width,), *norm, epsilon)
    return x


DECOMPOSITIONS: dict[Any, Any] = {
    torch.ops.aten._native_multi_head_attention.default: attention,
    torch.ops.aten._transformer_encoder_layer_fwd.default: encoder_layer,
}
