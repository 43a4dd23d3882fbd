"""Attention and the other operators of optimised transformers give what their formulas give."""

import itertools
import json
import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import attention_formulas
import numpy as np
import onnx
import pytest
from harness import autotune
from models import Sketch, noise, outputs_of
from onnx import helper, numpy_helper

GQA, MHA = "GroupQueryAttention", "MultiHeadAttention"
i32, i64 = partial(np.array, dtype="i4"), partial(np.array, dtype="i8")
SEEDS = itertools.count()


def fresh(*shape):
    return noise(*shape, seed=next(SEEDS))


COS, SIN = fresh(20, 8), fresh(20, 8)


@dataclass
class Case:
    op: str
    inputs: list
    outputs: int
    attributes: dict
    constants: tuple = ()

    def expected(self):
        formula = getattr(attention_formulas, re.sub("(?<=.)(?=[A-Z])", "_", self.op).lower())
        return formula(*self.inputs, **self.attributes)[: self.outputs]


def case(op, *inputs, outputs=1, **attributes):
    return Case(op, list(inputs), outputs, attributes)


def gqa(tokens, capacity, last, total, *more, packed=False, size=16, dtype="f4", **attributes):
    """Four heads share two. The cache's unused rows hold NaN."""
    batch = len(last)
    qkv = [fresh(batch, tokens, heads * size) for heads in (4, 2, 2)]
    qkv = [np.concatenate(qkv, 2), None, None] if packed else qkv
    past = [fresh(batch, 2, capacity, size) for _ in range(2)] if capacity is not None else [None, None]
    for cache, b in itertools.product(past if capacity else [], range(batch)):
        cache[b, :, max(last[b] + 1 - tokens, 0) :] = np.nan
    inputs = [*qkv, *past, i32(last), i32(total), *more]
    inputs = [x.astype(dtype) if x is not None and x.dtype == "f4" else x for x in inputs]
    return Case(GQA, inputs, 3, {"num_heads": 4, "kv_num_heads": 2, **attributes}, constants=(6,))


def mha(queries, keys, *more, **attributes):
    operands = fresh(2, queries, 12), fresh(2, keys, 12), fresh(2, keys, 12)
    return case(MHA, *operands, *more, num_heads=3, **attributes)


def projected(*more, columns=36, **attributes):
    inputs = fresh(2, 4, 10), fresh(10, columns), fresh(columns)
    return case("Attention", *inputs, *more, num_heads=3, **attributes)


def embedding(segments=True, *more, **attributes):
    ids = i32([[3, 0, 8], [1, 1, 7]])
    tables = fresh(9, 12), fresh(6, 12), fresh(2, 12) if segments else None
    inputs = ids, ids % 2 if segments else None, *tables, fresh(12), fresh(12), *more
    return case("EmbedLayerNormalization", *inputs, outputs=3, **attributes)


def with_nan_in_padding(prompt):
    for operand in prompt.inputs[1:3]:
        operand[1, 2:] = np.nan
    return prompt


NO_ANGLES = None, None, None
RAW_MASK = i32([[1, 1, 1, 0], [0, 1, 1, 1]])
CASES = {
    "tokens at two places in a roomy cache": gqa(1, 9, [6, 2], 7, COS, SIN, do_rotary=1, packed=True),
    "a token that the cache grows by": gqa(1, 5, [5, 3], 6, COS, SIN, do_rotary=1, rotary_interleaved=1),
    "a prompt with an empty past": gqa(5, 0, [4], 5, COS, SIN, do_rotary=1, packed=True, scale=0.5),
    "a padded prompt in a window": gqa(5, 7, [4, 1], 5, local_window_size=2),
    "NaN in a prompt's padding": with_nan_in_padding(gqa(4, None, [3, 1], 4)),
    "a chunk, partly rotated": gqa(3, 4, [6], 7, COS, SIN, i64([[9, 2, 19]]), size=32, do_rotary=1),
    "a prompt from a position": gqa(2, 0, [1, 1], 2, COS, SIN, i64([[4, 5], [4, 5]]), do_rotary=1),
    "capped and biased": gqa(2, 8, [4], 5, *NO_ANGLES, fresh(1, 4, 2, 5), softcap=0.5, local_window_size=3),
    "sinks": gqa(3, 0, [2, 2], 3, *NO_ANGLES, None, fresh(4)),
    "norms of Q and K": gqa(2, 4, [3], 4, COS, SIN, *[None] * 5, fresh(16), fresh(16), do_rotary=1),
    "smooth and not causal": gqa(3, 0, [2, 1], 3, smooth_softmax=1, causal=0),
    "a float16 cache": gqa(1, 6, [3], 4, COS, SIN, do_rotary=1, dtype="f2"),
    "cross attention": mha(2, 4, fresh(36), RAW_MASK, fresh(1, 3, 2, 4), mask_filter_value=-2.0, outputs=4),
    "lengths as a mask": mha(3, 4, None, i32([3, 1]), scale=0.7),
    "a mask for each query": mha(2, 4, None, np.stack([RAW_MASK, RAW_MASK[::-1]])),
    "after a past": mha(
        2, 2, None, RAW_MASK, None, fresh(2, 3, 2, 4), fresh(2, 3, 2, 4), unidirectional=1, outputs=3
    ),
    "keys by heads": case(MHA, fresh(2, 1, 12), fresh(2, 3, 5, 4), fresh(2, 3, 5, 4), fresh(36), num_heads=3),
    "packed operands": case(MHA, fresh(2, 4, 3, 3, 4), num_heads=3),
    "packed keys and values": case(MHA, fresh(2, 3, 12), fresh(2, 4, 3, 2, 4), num_heads=3),
    "projected, with a raw mask": projected(RAW_MASK, None, fresh(2, 1, 4, 4)),
    "projected, with ends and starts": projected(i32([4, 3, 1, 0]), columns=30, qkv_hidden_sizes=[12, 12, 6]),
    "projected, after a past": projected(i32([6, 5]), fresh(2, 2, 3, 2, 4), unidirectional=1, outputs=2),
    "rotary at positions": case("RotaryEmbedding", fresh(2, 2, 32), i64([[3, 19], [0, 1]]), COS, SIN),
    "rotary from an offset": case(
        "RotaryEmbedding",
        fresh(2, 3, 4, 20),
        i64([7]),
        COS,
        SIN,
        interleaved=1,
        rotary_embedding_dim=16,
        num_heads=3,
    ),
    "skip": case(
        "SkipLayerNormalization", fresh(2, 3, 8), fresh(3, 8), fresh(8), fresh(8), fresh(8), outputs=4
    ),
    "skip of tiny values": case("SkipLayerNormalization", fresh(3, 8) / 1e6, fresh(3, 8) / 1e6, fresh(8)),
    "simplified skip": case(
        "SkipSimplifiedLayerNormalization",
        fresh(2, 3, 8),
        fresh(2, 3, 8),
        fresh(8),
        fresh(8),
        epsilon=0.1,
        outputs=4,
    ),
    "simplified": case("SimplifiedLayerNormalization", fresh(2, 3, 8) / 300, fresh(8)),
    "embedding": embedding(True, i32([[1, 1, 0], [1, 0, 0]]), epsilon=0.1),
    "embedding at positions": embedding(False, None, i32([[5, 0, 2]]), epsilon=0.1),
    "scaled product": case("FusedMatMul", fresh(2, 3, 4), fresh(5, 4), alpha=0.5, transB=1),
    "product over moved batches": case(
        "FusedMatMul", fresh(4, 2, 3), fresh(4, 2, 5), transA=1, transBatchA=1, transBatchB=1
    ),
}


def save(path, cases, shapes=None):
    """One model of all the cases, side by side. Returns its inputs."""
    nodes, constants, inputs = [], [], {}
    for n, one in enumerate(cases):
        names = ["" if x is None else f"x{n}_{i}" for i, x in enumerate(one.inputs)]
        constants += [numpy_helper.from_array(one.inputs[i], names[i]) for i in one.constants]
        inputs |= {name: one.inputs[i] for i, name in enumerate(names) if name and i not in one.constants}
        results = [f"y{n}_{i}" for i in range(one.outputs)]
        domain = "" if one.op == "SimplifiedLayerNormalization" else "com.microsoft"
        nodes.append(helper.make_node(one.op, names, results, f"layer{n}", domain=domain, **one.attributes))
    ports = [
        helper.make_tensor_value_info(name, numpy_helper.from_array(x).data_type, x.shape)
        for name, x in inputs.items()
    ]
    outputs = [
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shapes[name])
        if name in (shapes or {})
        else helper.make_empty_tensor_value_info(name)
        for node in nodes
        for name in node.output
    ]
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    onnx.save(
        helper.make_model(helper.make_graph(nodes, "g", ports, outputs, constants), opset_imports=opsets),
        path,
    )
    return inputs


def check(cases, *flags, shapes=None):
    path = Path("model.onnx")
    found = iter(outputs_of(path, save(path, cases.values(), shapes), *flags))
    for name, one in cases.items():
        for position, expected in enumerate(one.expected()):
            ours = next(found)
            tolerance = 2e-3 if ours.dtype == "f2" else 1e-5
            assert ours.shape == expected.shape, name
            np.testing.assert_allclose(
                ours, expected, tolerance, tolerance, err_msg=f"{name}, output {position}"
            )


def failure_of(one, shapes=None):
    inputs = save("model.onnx", [one], shapes)
    for name, array in inputs.items():
        np.save(name, array)
    return autotune("run", "model.onnx", *[f"--input={name}={name}.npy" for name in inputs], status=2).stderr


def test_each_form_gives_what_its_formula_gives():
    check(CASES)


def test_each_operator_runs_on_opencl():
    """Where they can, they share shapes and so kernels, which PoCL is slow to build."""
    x, gamma = fresh(2, 4, 12), fresh(12)
    ids = i32([[3, 0, 1, 2], [1, 1, 3, 0]])
    cases = [
        gqa(1, 9, [6, 2], 7, packed=True),
        case(MHA, x, -x, x, num_heads=3),
        case("Attention", x, fresh(12, 36), fresh(36), num_heads=3),
        case("RotaryEmbedding", x, i64([0]), COS[:, :2], SIN[:, :2]),
        case("SkipLayerNormalization", x, x, gamma, gamma),
        case("SkipSimplifiedLayerNormalization", x, x, gamma),
        case("EmbedLayerNormalization", ids, None, x[0], x[1], None, gamma, gamma),
        case("FusedMatMul", x, x, transB=1),
    ]
    cases[3].constants = (1, 2, 3)
    check({one.op: one for one in cases}, "--target=opencl")


def with_total_as_input(one):
    return Case(one.op, one.inputs, one.outputs, one.attributes)


def test_the_total_may_be_an_input_where_the_file_gives_the_presents_shape():
    roomy = {"y0_1": [1, 2, 6, 16]}
    for last, total in (([1], 2), ([4], 5)):
        check({"roomy": with_total_as_input(gqa(2, 6, last, total, COS, SIN, do_rotary=1))}, shapes=roomy)
    autotune("run", "model.onnx", "--repeat=1")  # with a total that is made up
    autotune("extract", "model.onnx")
    assert [task["op"] for task in json.loads(Path("model.json").read_text())["tasks"]].count("matmul") == 2
    too_long = with_total_as_input(gqa(2, 6, [7], 8))
    assert "is 8, and must be from 2 to 6" in failure_of(too_long, roomy)
    check({"fixed by --input": too_long})


@pytest.mark.parametrize(("tokens", "totals"), [(1, [4, 6, 7, 9, 10, 15]), (8, [13]), (8, [8])])
def test_a_sliding_cache_holds_the_latest_rows_of_a_whole_one(tokens, totals):
    def resident(cache, counts):
        """Six rows for a window of four are dropped three at a time."""
        rows = np.zeros_like(cache[:, :, :6])
        for b, count in enumerate(counts):
            held = count if count <= 6 else 4 + (count - 4) % 3
            rows[b, :, :held] = cache[b, :, count - held : count]
        return rows

    one = gqa(tokens, 15, [n - 1 for n in totals], max(totals), COS, SIN, do_rotary=1, local_window_size=4)
    y, *present = one.expected()
    one.inputs[3:5] = [resident(past, [n - tokens for n in totals]) for past in one.inputs[3:5]]
    one.attributes["sliding_window_cache"] = 1
    found = outputs_of(Path("model.onnx"), save("model.onnx", [one]))
    for ours, expected in zip(found, [y, *(resident(cache, totals) for cache in present)], strict=True):
        np.testing.assert_allclose(ours, expected, 1e-5, 1e-5)


def test_a_group_of_heads_is_more_rows_of_one_product():
    save("model.onnx", [gqa(5, 3, [7], 8)])
    autotune("extract", "model.onnx")
    tasks = json.loads(Path("model.json").read_text())["tasks"]
    assert [(task["op"], *(task.get(size) for size in ("batch", "m", "n", "k"))) for task in tasks] == [
        ("matmul", 2, 10, 8, 16),
        ("softmax", None, None, None, None),
        ("matmul", 2, 10, 16, 8),
    ]


FAULTS = {
    "seqlens_k is out of range: it must be under": gqa(1, 6, [2, 4], 4),
    "seqlens_k is out of range": gqa(3, 6, [1], 5),
    "total_sequence_length is 9, but must be": gqa(1, 6, [2], 9),
    "a position is out of range": case("RotaryEmbedding", fresh(1, 2, 16), i64([19]), COS, SIN),
    "input 1 has the shape": Case(
        GQA, [fresh(1, 2, 64), *gqa(3, 0, [2], 3).inputs[1:]], 1, gqa(1, 0, [0], 1).attributes
    ),
    "does not suit a window of 7": gqa(1, 6, [2], 3, sliding_window_cache=1, local_window_size=7),
    "a mask of the shape [8] ": mha(2, 4, None, i32([4, 4, 0, 2, 4, 0, 4, 8])),
    "it is unidirectional, but has 2 queries for 4": mha(2, 4, unidirectional=1),
    "'do_rotary' is not covered": projected(do_rotary=1),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_bad_value_or_a_form_that_is_not_covered_is_named(message):
    error = failure_of(FAULTS[message])
    assert message in error
    assert "'layer0'" in error


def test_onnxs_attention_yields_zeros_for_a_query_that_sees_no_key():
    q, k, v = fresh(2, 4, 3, 8), fresh(2, 2, 5, 8), fresh(2, 2, 5, 8)
    q[1, :, 0] = np.nan
    s = Sketch(q=q, k=k, v=v, lengths=i64([5, 2]))
    y = s.Attention("q", "k", "v", "", "", "", "lengths", is_causal=1, left_window_size=2**63 - 1)
    (ours,) = outputs_of(s.save(Path("model.onnx"), y, opset=25), s.inputs)
    assert (ours[1, :, 0] == 0).all()
    np.testing.assert_allclose(ours[1, :, 1], v[1, :, 0].repeat(2, 0), 1e-6)


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        (fresh(3, 1), "may be broadcast or padded"),
        (i32([[1, 0, 1]]), "a mask of int32 has no defined meaning"),
    ],
)
def test_a_mask_that_onnx_leaves_open_is_refused(mask, message):
    s = Sketch(x=fresh(1, 2, 3, 4))
    model = s.save(Path("model.onnx"), s.Attention("x", "x", "x", mask), opset=23)
    assert message in autotune("run", model, status=2).stderr
