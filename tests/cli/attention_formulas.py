"""ONNX Runtime's transformer operators in plain NumPy, each with its inputs in order and its attributes.

They were checked against ONNX Runtime 1.32's CPU kernels, which lack only MultiHeadAttention's packed inputs.
"""

from typing import Any

import numpy as np
from models import Array

Maybe = Array | None


def split(x: Array, heads: int) -> Array:
    return x.reshape(*x.shape[:2], heads, x.shape[2] // heads).swapaxes(1, 2)


def join(x: Array) -> Array:
    return x.swapaxes(1, 2).reshape(x.shape[0], x.shape[2], -1)


def softmax(x: Array) -> Array:
    raised = np.exp(x - x.max(-1, keepdims=True))
    return np.asarray(raised / raised.sum(-1, keepdims=True))


def rotate(x: Array, cos: Array, sin: Array, interleaved: int) -> Array:
    """`x` is by heads, and the angles are [batch, length, pairs]."""
    pairs = np.arange(cos.shape[-1])
    first, second = (2 * pairs, 2 * pairs + 1) if interleaved else (pairs, pairs + len(pairs))
    y = x.copy()
    y[..., first] = x[..., first] * cos[:, None] - x[..., second] * sin[:, None]
    y[..., second] = x[..., second] * cos[:, None] + x[..., first] * sin[:, None]
    return y


def padded(inputs: tuple[Any, ...], count: int) -> tuple[Any, ...]:
    return inputs + (None,) * (count - len(inputs))


def group_query_attention(*inputs: Any, num_heads: int, kv_num_heads: int, **given: Any) -> list[Array]:
    q, k, v, past_k, past_v, last, total, cos, sin, positions, bias, sinks, _, _, *norms = padded(inputs, 16)
    if k is None:
        q, k, v = np.split(split(q, num_heads + 2 * kv_num_heads), [num_heads, num_heads + kv_num_heads], 1)
    else:
        q, k, v = split(q, num_heads), split(k, kv_num_heads), split(v, kv_num_heads)
    if norms[0] is not None:
        q, k = (
            x / np.sqrt((x * x).mean(3, keepdims=True) + 1e-6) * w for x, w in zip((q, k), norms, strict=True)
        )
    batch, _, tokens, size = q.shape
    starts = np.zeros_like(last) if total == tokens else last + 1 - tokens
    if given.get("do_rotary"):
        if positions is None or total == tokens:
            positions = starts[:, None] + np.arange(tokens) + (0 if positions is None else positions[0, 0])
        q, k = (rotate(x, cos[positions], sin[positions], given.get("rotary_interleaved", 0)) for x in (q, k))
    rows = max(int(total), 0 if past_k is None else past_k.shape[2])
    keys, values = np.zeros((2, batch, kv_num_heads, rows, size), q.dtype)
    for b, start in enumerate(starts):
        for present, past, new in ((keys, past_k, k), (values, past_v, v)):
            present[b, :, :start] = past[b, :, :start] if start else 0
            present[b, :, start : start + tokens] = new[b]
    if sinks is None:
        sinks = np.full(num_heads, 0 if given.get("smooth_softmax") else -np.inf)
    y = np.zeros_like(q)
    for b, h, t in np.ndindex(batch, num_heads, tokens):
        end = starts[b] + t + 1 if given.get("causal", 1) else rows
        seen = slice(max(end - given.get("local_window_size", rows), 0), min(end, last[b] + 1))
        own = h // (num_heads // kv_num_heads)
        scores = keys[b, own, seen].astype("f8") @ q[b, h, t] * given.get("scale", size**-0.5)
        if cap := given.get("softcap"):
            scores = np.tanh(scores / cap) * cap
        if bias is not None:
            scores += bias[b % len(bias), h % bias.shape[1], t, seen]
        if len(scores):
            y[b, h, t] = softmax(np.append(scores, sinks[h]))[:-1] @ values[b, own, seen]
    return [join(y), keys, values]


def attend(q: Array, k: Array, v: Array, mask: Maybe, bias: Maybe, given: dict[str, Any]) -> list[Array]:
    """The output, and the scores."""
    batch, _, queries, size = q.shape
    keys = np.arange(k.shape[2])
    added = np.zeros((), "f4") if bias is None else bias
    if mask is not None:
        if mask.ndim == 1:
            starts = mask[batch:, None] if len(mask) > batch else 0
            mask = (keys < mask[:batch, None]) & (keys >= starts)
        filtered = np.where(mask > 0, 0, given.get("mask_filter_value", -10000)).astype("f4")
        added = added + filtered.reshape(batch, 1, -1, len(keys))
    scores = q @ k.swapaxes(2, 3) * given.get("scale", size**-0.5) + added
    if given.get("unidirectional"):
        scores = np.where(np.tri(queries, len(keys), len(keys) - queries), scores, -np.inf)
    return [join(softmax(scores) @ v), scores]


def multi_head_attention(*inputs: Any, num_heads: int, **given: Any) -> list[Array]:
    q, k, v, bias, mask, score_bias, past_k, past_v = padded(inputs, 8)
    if k is None:
        q, k, v = (q[:, :, :, i].reshape(*q.shape[:2], -1) for i in range(3))
    if v is None:
        k, v = (k[:, :, :, i].reshape(*k.shape[:2], -1) for i in range(2))
    biases = [0, 0, 0] if bias is None else np.split(bias, [q.shape[2], 2 * q.shape[2]])
    q, k, v = (x if x.ndim == 4 else split(x + b, num_heads) for x, b in zip((q, k, v), biases, strict=True))
    if past_k is not None:
        k, v = np.concatenate([past_k, k], 2), np.concatenate([past_v, v], 2)
    y, scores = attend(q, k, v, mask, score_bias, given)
    return [y, k, v, scores]


def attention(*inputs: Any, num_heads: int, **given: Any) -> list[Any]:
    x, weights, bias, mask, past, score_bias = padded(inputs, 6)
    size = given.get("qkv_hidden_sizes", [weights.shape[1] // 3])[0]
    q, k, v = (split(part, num_heads) for part in np.split(x @ weights + bias, [size, 2 * size], 2))
    if past is not None:
        k, v = np.concatenate([past[0], k], 2), np.concatenate([past[1], v], 2)
    return [attend(q, k, v, mask, score_bias, given)[0], np.stack([k, v]) if k.shape == v.shape else None]


def rotary_embedding(x: Array, positions: Array, cos: Array, sin: Array, **given: int) -> list[Array]:
    heads = x if x.ndim == 4 else split(x, given.get("num_heads", x.shape[2] // cos.shape[1] // 2))
    if positions.ndim == 1:
        positions = positions + np.arange(heads.shape[2])[None]
    y = rotate(heads, cos[positions], sin[positions], given.get("interleaved", 0))
    return [y if x.ndim == 4 else join(y)]


def normalized(x: Array, gamma: Array, beta: Maybe, epsilon: float, centered: bool = True) -> list[Array]:
    """The output, the mean, the deviation's reciprocal and the input."""
    mean = x.mean(-1, keepdims=True) * centered
    factor = (((x - mean) ** 2).mean(-1, keepdims=True) + epsilon) ** -0.5
    return [(x - mean) * factor * gamma + (0 if beta is None else beta), mean, factor, x]


def skip_layer_normalization(*inputs: Any, epsilon: float = 1e-12) -> list[Array]:
    x, skip, gamma, beta, bias = padded(inputs, 5)
    return normalized(x + skip + (0 if bias is None else bias), gamma, beta, epsilon)


def skip_simplified_layer_normalization(*inputs: Any, epsilon: float = 1e-12) -> list[Array]:
    x, skip, gamma, bias = padded(inputs, 4)
    return normalized(x + skip + (0 if bias is None else bias), gamma, None, epsilon, centered=False)


def simplified_layer_normalization(x: Array, gamma: Array, epsilon: float = 1e-5) -> list[Array]:
    return normalized(x, gamma, None, epsilon, centered=False)


def embed_layer_normalization(*inputs: Any, epsilon: float = 1e-12) -> list[Array]:
    ids, segment_ids, words, places, segments, gamma, beta, mask, positions = padded(inputs, 9)
    x = words[ids] + places[np.arange(ids.shape[1]) if positions is None else positions]
    x = x if segments is None else x + segments[segment_ids]
    lengths = (np.zeros_like(ids) if mask is None else mask).sum(1, dtype="i4")
    return [normalized(x, gamma, beta, epsilon)[0], lengths, x]


def fused_mat_mul(a: Array, b: Array, alpha: float = 1, **given: int) -> list[Array]:
    def operand(x: Array, letter: str) -> Array:
        x = np.moveaxis(x, 0, -2) if given.get(f"transBatch{letter}") else x
        return x.swapaxes(-1, -2) if given.get(f"trans{letter}") else x

    return [alpha * operand(a, "A") @ operand(b, "B")]
