import numpy as np
import pytest
import reference
import tilewright as tw

RNG = np.random.default_rng(0)
QUERY, KEY, VALUE = (RNG.standard_normal((2, heads, 9, 8), np.float32) for heads in (4, 2, 2))


def exact(allowed=True, added=0):
    key, value = (np.repeat(x, 2, 1).astype(float) for x in (KEY, VALUE))
    powers = np.exp(QUERY @ key.mT / 8**0.5 + added) * allowed
    return powers / powers.sum(-1, keepdims=True) @ value


def joined(x):
    return x.transpose(0, 2, 1, 3).reshape(2, 9, -1)


def test_heads_apart_or_side_by_side():
    reference.assert_close(tw.Attention()(QUERY, KEY, VALUE), exact())
    together = np.concatenate([joined(x) for x in (QUERY, KEY, VALUE)], -1)
    attention = tw.Attention(heads=4, key_heads=2, causal=True)
    parts = np.split(together, [32, 48], -1)
    reference.assert_close(attention(*parts), joined(exact(np.tri(9))))
    assert attention.plan(*parts).output_shape == (2, 9, 32)


def test_each_kind_of_mask():
    attention, counts = tw.Attention(), np.int32([3, 9]).reshape(2, 1, 1, 1)
    allowed = np.arange(9) < counts
    reference.assert_close(attention(QUERY, KEY, VALUE, counts), exact(allowed))
    reference.assert_close(attention(QUERY, KEY, VALUE, mask=allowed), exact(allowed))
    added = RNG.standard_normal((9, 9), np.float32)
    reference.assert_close(attention(QUERY, KEY, VALUE, added), exact(added=added))
    last = tw.Attention(causal="end")(QUERY[:, :, -2:], KEY, VALUE)
    reference.assert_close(last, exact(np.tri(9))[:, :, -2:])
    with pytest.raises(ValueError, match="mask"):
        attention(QUERY, KEY, VALUE, added[:5])


def test_in_a_graph_it_joins_its_heads_without_a_copy():
    graph = tw.Graph()
    y = graph.apply(tw.Attention(), *(graph.input() for _ in range(3)), np.tri(9, dtype=np.uint8))
    graph.output(y.transpose(0, 2, 1, 3).reshape(2, 9, -1))
    reference.assert_close(graph(QUERY, KEY, VALUE), joined(exact(np.tri(9))))
    assert len(graph.plan(QUERY, KEY, VALUE).steps) == 1
