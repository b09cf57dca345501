"""The further programs in PyTorch, in the idioms that an expert would try."""

import math
from functools import partial

import torch
import torch.nn.functional as F
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

from bench.arrays import Array, Values
from bench.further import oracles
from bench.peers import Run
from bench.peers.torch_peer import EAGER, FUSED, Fuse, Idiom, iterate, whole
from bench.twelve.oracles import EPS


def column_stats(x: Array, two_passes: bool) -> Values:
    if two_passes:
        return oracles.column_stats(torch, x)
    variance, mean = torch.var_mean(x, 0, correction=0)
    return {"mean": mean, "variance": variance}


def cross_entropy(fuse: Fuse, logits: Array, label: Array) -> Run:
    body = fuse(lambda logits, label: {"loss": F.cross_entropy(logits, label, reduction="none")})
    return partial(body, logits, label.long())


def small_products(a: Array, b: Array, broadcast: bool) -> Values:
    return {"c": (a[..., None] * b[:, None]).sum(2) if broadcast else a @ b}


def strided_conv(x: Array, w: Array, bias: Array) -> Values:
    return {"y": F.conv2d(x, w, bias, stride=2, padding=1).relu_().contiguous()}


def depthwise_conv(fuse: Fuse, x: Array, w: Array, bias: Array) -> Run:
    """The permutations are views: the convolution sees its channels-last format."""

    def body(x: Array, filters: Array, bias: Array) -> Values:
        y = F.conv2d(x.permute(0, 3, 1, 2), filters, bias, padding=1, groups=len(bias))
        return {"y": F.relu6(y, inplace=True).permute(0, 2, 3, 1)}

    return partial(fuse(body), x, w.permute(2, 0, 1)[:, None].contiguous(), bias)


def depthwise_slices(x: Array, w: Array, bias: Array) -> Values:
    return {"y": F.relu6(oracles.filter_channels(F.pad(x, (0, 0, 1, 1, 1, 1)), w) + bias)}


def padded_attention(q: Array, k: Array, v: Array, length: Array) -> Values:
    visible = torch.arange(q.shape[1], device=q.device) < length[:, None, None, None]
    q, k, v = (array.transpose(1, 2) for array in (q, k, v))
    return {"y": F.scaled_dot_product_attention(q, k, v, visible).transpose(1, 2).contiguous()}


def window_masked(fuse: Fuse, q: Array, k: Array, v: Array, window: int) -> Run:
    position = torch.arange(q.shape[1], device=q.device)
    visible = oracles.in_window(position[:, None], position[None], window)
    attend = fuse(partial(F.scaled_dot_product_attention, enable_gqa=True))
    return lambda: {"y": attend(q[None], k[None], v[None], visible)[0]}


def window_flex(fuse: Fuse, q: Array, k: Array, v: Array, window: int) -> Run:
    def visible(batch: Array, head: Array, query: Array, key: Array) -> Array:
        return oracles.in_window(query, key, window)

    mask = create_block_mask(visible, None, None, q.shape[1], q.shape[1], device=q.device)
    attend = fuse(flex_attention)
    return lambda: {"y": attend(q[None], k[None], v[None], block_mask=mask, enable_gqa=True)[0]}


def edges(rgb: Array) -> Values:
    return {"strength": oracles.edges(torch, rgb.int(), torch.Tensor.short)["strength"].byte()}


def count_by_lines(pixels: Array, along: int) -> Array:
    """Each column, or each row, has counts of its own, so that few atomics meet."""
    counts = pixels.new_zeros((256, pixels.shape[1]) if along == 0 else (len(pixels), 256))
    ones = pixels.new_ones(()).expand(pixels.shape)
    return counts.scatter_add_(along, pixels.long(), ones).sum(1 - along)


def equalize(image: Array, method: str) -> Values:
    pixels = image.flatten().int()
    if method == "bincount":  # on a GPU it waits for the largest value, which a graph cannot do
        count = torch.bincount(image.flatten(), minlength=256)
    elif method == "histc":  # a GPU counts in shared memory, and a CPU takes only floats
        count = torch.histc(pixels if pixels.is_cuda else pixels.float(), 256, 0, 256).int()
    elif method == "scatter":
        count = pixels.new_zeros(256).index_add_(0, pixels, torch.ones_like(pixels))
    else:
        count = count_by_lines(pixels.view(image.shape), along=0 if method == "columns" else 1)
    level = oracles.levels(torch, count, len(pixels)).byte()
    return {"y": level.index_select(0, pixels).view(image.shape)}


def int8_linear(fuse: Fuse, x: Array, w: Array, bias: Array, shift: int, floats: bool) -> Run:
    """Floats hold these sums exactly, and may have the faster product."""

    def body(x: Array, w: Array, bias: Array) -> Values:
        total = (x.float() @ w.T).int() if floats else torch._int_mm(x, w.T)
        return {"y": ((total + bias) >> shift).clamp(-128, 127).char()}

    return partial(fuse(body), x, w.float() if floats else w, bias)


def q4_matvec(x: Array, packed: Array, scale: Array) -> Values:
    pairs, groups = x.view(-1, 16, 2), packed.view(*scale.shape, 16)
    low, high = (groups & 15).float() - 8, (groups >> 4).float() - 8
    return {"y": ((low * pairs[..., 0] + high * pairs[..., 1]) * scale[..., None]).sum((1, 2))}


def wave(fuse: Fuse, start: Array, rate: float, steps: int) -> Run:
    step = fuse(lambda state: oracles.wave_step(torch, state[0], state[1], rate))
    return lambda: {"u": iterate(step, (start, torch.zeros_like(start)), steps)[0]}


def nbody(position: Array, mass: Array) -> Values:
    return oracles.nbody(torch, position.T.contiguous().T, mass)


def to_planes(images: Array, mean: Array, deviation: Array) -> Values:
    planes = images.permute(0, 3, 1, 2).contiguous().float()
    return {"y": planes.div_(255).sub_(mean[:, None, None]).div_(deviation[:, None, None])}


def recurrence_by_steps(fuse: Fuse, gate: Array, x: Array) -> Run:
    y = torch.empty_like(x)
    rows = list(zip(gate, x, y, strict=True))

    def run() -> Values:
        state = torch.zeros_like(x[0])
        for gate_row, x_row, y_row in rows:
            state = torch.addcmul(x_row, gate_row, state, out=y_row)
        return {"y": y}

    return run


def recurrence_by_blocks(fuse: Fuse, gate: Array, x: Array) -> Run:
    length = math.gcd(len(x), 16)  # spreads the cost of entering compiled code

    def body(state: Array, gate: Array, x: Array) -> Array:
        states = []
        for t in range(length):
            state = gate[t] * state + x[t]
            states.append(state)
        return torch.stack(states)

    block, y = fuse(body), torch.empty_like(x)
    blocks = list(zip(gate.split(length), x.split(length), y.split(length), strict=True))

    def run() -> Values:
        state = torch.zeros_like(x[0])
        for gates, xs, ys in blocks:
            state = ys.copy_(block(state, gates, xs))[-1]
        return {"y": y}

    return run


IDIOMS = [
    Idiom("column_stats", whole(column_stats, two_passes=False), "var_mean"),
    Idiom("column_stats", whole(column_stats, two_passes=True), "two passes"),
    Idiom("channel_softmax", whole(lambda x: {"y": x.softmax(1)})),
    Idiom("unit_vectors", whole(lambda x: {"y": F.normalize(x, dim=1)})),
    Idiom("cross_entropy", cross_entropy),
    Idiom("standardize", whole(lambda x: {"y": F.layer_norm(x, x.shape[1:], eps=EPS)})),
    Idiom("small_products", whole(small_products, broadcast=False), "bmm", contenders=EAGER),
    Idiom("small_products", whole(small_products, broadcast=True), "broadcast", contenders=FUSED),
    Idiom("strided_conv", whole(strided_conv)),
    Idiom("depthwise_conv", depthwise_conv, "conv2d"),
    Idiom("depthwise_conv", whole(depthwise_slices), "slices", contenders=FUSED),
    Idiom("padded_attention", whole(padded_attention)),
    Idiom("window_attention", window_masked, "masked", contenders=EAGER),
    Idiom("window_attention", window_flex, "flex", contenders=FUSED),
    Idiom("edges", whole(edges)),
    Idiom("equalize", whole(equalize, method="bincount"), "bincount", "cpu", EAGER),
    Idiom("equalize", whole(equalize, method="scatter"), "scatter", "cpu"),
    Idiom("equalize", whole(equalize, method="histc"), "histc"),
    Idiom("equalize", whole(equalize, method="rows"), "rows"),
    Idiom("equalize", whole(equalize, method="columns"), "columns"),
    Idiom("int8_linear", partial(int8_linear, floats=False), "integers"),
    Idiom("int8_linear", partial(int8_linear, floats=True), "floats", "cpu"),
    Idiom("q4_matvec", whole(q4_matvec)),
    Idiom("wave", wave),
    Idiom("nbody", whole(nbody)),
    Idiom("transpose", whole(lambda x: {"y": x.T.contiguous()})),
    Idiom("to_planes", whole(to_planes)),
    Idiom("row_scan", whole(oracles.row_scan, torch)),
    Idiom("offsets", whole(oracles.offsets, torch)),
    Idiom("recurrence", recurrence_by_steps, "steps", contenders=EAGER),
    Idiom("recurrence", recurrence_by_blocks, "blocks", contenders=FUSED),
]
