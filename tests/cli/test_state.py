"""With --state an output shares its memory with an input, and the results stay the same."""

import re
from pathlib import Path

import attention_formulas
import numpy as np
import onnx
import onnx.parser
import pytest
from harness import autotune
from models import noise, outputs_of

MODEL = Path("model.onnx")


def save(text):
    header = '<ir_version: 8, opset_import: ["": 17, "com.microsoft": 1]>'
    onnx.save(onnx.parser.parse_model(header + text), MODEL)


def check(inputs, expected, *flags):
    for ours, wanted in zip(outputs_of(MODEL, inputs, *flags), expected, strict=True):
        assert ours.shape == wanted.shape
        np.testing.assert_allclose(ours, wanted, 1e-5, 1e-5)


@pytest.mark.parametrize("target", ["cpu", "opencl"])
def test_old_state_is_read_as_it_was_whatever_the_order(target):
    save("""g (float[20, 20] a, float[20, 20] b, float[20, 20] c, float[3] kept)
        => (float[20, 20] next_a, float[20, 20] next_b, float[20, 20] next_c, float[3] next_kept,
            float[20, 20] y) {
      next_a = Transpose(b)
      next_b = Neg(a)
      next_c = MatMul(c, c)
      next_kept = Identity(kept)
      y = Sub(next_c, c)
    }""")
    a, b, c, kept = (*(noise(20, 20, seed=n) for n in range(3)), noise(3))
    inputs = {"a": a, "b": b, "c": c, "kept": kept}
    check(inputs, [b.T, -a, c @ c, kept, c @ c - c], "--state=next_*=*", "--target", target)


def test_a_window_of_samples_moves_on_in_place():
    save("""g (float[2, 70] old, float[2, n] x) => (float[2, 70] new) {
      all = Concat<axis = 1>(old, x)
      start = Constant<value = int64[1] {-70}>()
      end = Constant<value = int64[1] {1000}>()
      axis = Constant<value = int64[1] {1}>()
      new = Slice(all, start, end, axis)
    }""")
    old, x = noise(2, 70), noise(2, 3)
    check({"old": old, "x": x}, [np.hstack([old, x])[:, -70:]], "--state=new=old", "--dim=n=1..80")


def users_of(state, *flags):
    """For each step that touches it: "writes", or what kind of step reads it."""
    steps = autotune("run", MODEL, "--steps", *flags).stdout.split("\n\n")
    return [
        "writes" if re.search(rf"out = array \d+ '{state}'", step) else re.search("': (glue|task)", step)[1]
        for step in steps
        if re.search(rf"array \d+ '{state}'", step)
    ]


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_a_concat_grows_along_any_axis(axis):
    def shape(length):
        return [length if a == axis else extent for a, extent in enumerate([2, 3, 4])]

    def spelled(length):
        return f"float[{', '.join(map(str, shape(length)))}]"

    save(f"""g ({spelled("p")} past, {spelled("n")} x) => ({spelled("t")} present, float[1, 1, 1] y) {{
      new = Relu(x)
      present = Concat<axis = {axis}>(past, new)
      y = ReduceMax(present)
    }}""")
    for rows in (0, 9):
        past, x = noise(*shape(rows)), noise(*shape(2))
        present = np.concatenate([past, x.clip(0)], axis)
        flags = "--state=present=past", "--dim=p=0..9", "--dim=n=1..5"
        check({"past": past, "x": x}, [present, present.max(keepdims=True)], *flags)


@pytest.mark.parametrize("batch", ["1", "1..2"])
def test_a_cache_that_is_repeated_for_each_head_and_scaled_is_read_in_place(batch):
    save("""g (float[b, 6, n, 8] q, float[b, 2, n, 8] k, float[b, 2, p, 8] past)
        => (float[b, 6, n, t] scores, float[b, 2, t, 8] present) {
      two = Constant<value = int64[1] {2}>()
      group = Constant<value = int64[3] {3, 1, 1}>()
      heads = Constant<value = int64[4] {0, 6, -1, 8}>()
      scale = Constant<value = float {0.3}>()
      present = Concat<axis = 2>(past, k)
      apart = Unsqueeze(present, two)
      repeated = Expand(apart, group)
      keys = Reshape(repeated, heads)
      turned = Transpose<perm = [0, 1, 3, 2]>(keys)
      scaled = Mul(turned, scale)
      scores = MatMul(q, scaled)
    }""")
    flags = "--state=present=past", f"--dim=b={batch}", "--dim=n=1..4", "--dim=p=0..20"
    assert users_of("past", *flags) == ["writes", "task"]
    rows = int(batch[-1])
    q, k, past = noise(rows, 6, 3, 8), noise(rows, 2, 3, 8), noise(rows, 2, 11, 8)
    present = np.concatenate([past, k], 2)
    check({"q": q, "k": k, "past": past}, [0.3 * q @ present.repeat(3, 1).swapaxes(2, 3), present], *flags)


def save_group_query():
    save("""g (float[b, n, 128] qkv, float[b, 2, p, 16] past_k, float[b, 2, p, 16] past_v, int32[b] last,
               int64[b, t] mask, float[20, 8] cos, float[20, 8] sin)
        => (float[b, n, 64] y, float[b, 2, t, 16] present_k, float[b, 2, t, 16] present_v) {
      length = Shape<start = 1>(mask)
      total = Cast<to = 6>(length)
      y, present_k, present_v = com.microsoft.GroupQueryAttention
        <num_heads = 4, kv_num_heads = 2, do_rotary = 1>(qkv, , , past_k, past_v, last, total, cos, sin)
    }""")


CACHE_RANGES = "--dim=b=1..3", "--dim=n=1..6", "--dim=p=0..12"
IN_PLACE = "--state=present_*=past_*"


def test_only_the_products_read_a_cache_of_group_query_attention():
    save_group_query()
    flags = *CACHE_RANGES, IN_PLACE
    assert users_of("past_k", *flags) == ["writes", "task"]
    assert users_of("past_v", *flags) == ["writes", "task", "writes"]


@pytest.mark.parametrize(
    ("tokens", "rows", "last", "flags"),
    [
        (5, 0, [4, 1], [IN_PLACE]),
        (1, 12, [12, 3, 0], [IN_PLACE]),
        (6, 7, [12, 8], [IN_PLACE]),
        (2, 5, [6, 3], []),
    ],
)
def test_padded_rows_of_a_batch_each_go_on_from_their_own_end(flags, tokens, rows, last):
    save_group_query()
    batch = len(last)
    qkv, angles = noise(batch, tokens, 128), [noise(20, 8, seed=n) for n in range(2)]
    past = [noise(batch, 2, rows, 16, seed=n) for n in range(2)]
    for b, end in enumerate(last):
        past[0][b, :, max(end + 1 - tokens, 0) :] = past[1][b, :, max(end + 1 - tokens, 0) :] = np.nan
    last, total = np.array(last, "i4"), np.array(rows + tokens, "i4")
    expected = attention_formulas.group_query_attention(
        qkv, None, None, *past, last, total, *angles, num_heads=4, kv_num_heads=2, do_rotary=1
    )
    arrays = qkv, *past, last, np.ones((batch, total), "i8"), *angles
    names = "qkv", "past_k", "past_v", "last", "mask", "cos", "sin"
    check(dict(zip(names, arrays, strict=True)), expected[:3], *CACHE_RANGES, *flags)


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("same", "is not OUTPUT=INPUT"),
        ("s*=x", "one * on both sides"),
        ("sane=x", "has no output 'sane'"),
        ("s*=x*", "has no input 'xame'"),
        ("whole=x", "they are of int32 and float32"),
        ("longer=x", "An axis that grows needs a range"),
        ("same=x --state same=other", "in another pair"),
    ],
)
def test_a_pair_that_cannot_share_memory_is_refused(flag, message):
    save("""g (float[3] x, float[3] other) => (float[3] same, int32[3] whole, float[6] longer) {
      same = Relu(x)
      whole = Cast<to = 6>(x)
      longer = Concat<axis = 0>(x, other)
    }""")
    assert message in autotune("run", MODEL, "--state", *flag.split(), status=2).stderr
