"""Writes data/ by running small graphs in MXNet itself: `pip install mxnet==1.9.1 numpy==1.23.5`.

Each set of cases is two files. The .json holds a symbol for each. The .params holds `<case>/input/<name>`,
`<case>/weight/<name>` and `<case>/output/<number>`. The files net* are for run_graph's test.
"""

import json
import os
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

# Its own kernels define its ops, and oneDNN's lack some options.
os.environ.update(MXNET_MKLDNN_ENABLED="0", MXNET_USE_MKLDNN_RNN="0")

import mxnet as mx
import numpy as np
from mxnet import gluon
from mxnet import symbol as S

DATA = Path(__file__).parent / "data"
RANDOM = np.random.default_rng(0)
x, y = S.var("x"), S.var("y")

# A name, the heads, and for each input its shape or its values.
Case = tuple[str, list[Any], dict[str, Any]]


def dense_cases() -> Iterator[Case]:
    heads = [
        S.FullyConnected(x, num_hidden=2),
        S.FullyConnected(x, num_hidden=2, flatten=False, no_bias=True),
        S.Dropout(S.flatten(S.Dropout(x, p=0.3, axes=(1,), name="twice")), name="twice"),
        S.broadcast_mul(x, S.var("scale", shape=(1, 3, 1))),
        x + S.var("shift"),
    ]
    yield "dense", heads, {"x": (2, 3, 2)}
    heads = [S.Embedding(x, input_dim=5, output_dim=3), S.take(y, x, axis=1)]
    heads += [
        S.one_hot(x, 5, on_value=2, off_value=-1),
        S.pick(S.tile(y, (1, 1, 2)).slice_axis(2, 0, 3), x, axis=1),
        S.softmax(y, S.Cast(S.arange(0, 4), "int32").reshape((2, 2)), axis=1, use_length=True),
        S.arange(3) * S.arange(2, 0.6, -0.5),
        S.arange(1, 3, repeat=2),
        S.contrib.div_sqrt_dim(y),
    ]
    yield "indices", heads, {"x": [[4, 0, 2.9], [-1, 7, 1]], "y": (2, 5, 2)}
    heads = [S.Activation(x, kind) for kind in ("relu", "sigmoid", "tanh", "softrelu", "softsign")]
    heads += [
        S.LeakyReLU(x, act_type=kind)[0] for kind in ("elu", "selu", "gelu", "prelu", "rrelu")
    ]
    heads += [S.LeakyReLU(x), S.LeakyReLU(x, slope=0.1), S.hard_sigmoid(x * 4)]
    yield "activations", heads, {"x": (2, 3, 2)}
    heads = [
        S.BatchNorm(x),
        S.BatchNorm(x, fix_gamma=False, eps=0.1, axis=-1, use_global_stats=True),
        S.LayerNorm(x),
        S.LayerNorm(x, axis=1, eps=0.1),
        S.InstanceNorm(x),
        S.LRN(x, nsize=3, alpha=0.5),
        *(S.L2Normalization(x, mode=mode) for mode in ("instance", "channel", "spatial")),
    ]
    yield "norms", heads, {"x": (2, 4, 2, 3)}
    heads = [
        S.softmax(x),
        S.softmax(x, axis=1, temperature=2),
        S.log_softmax(x, axis=0),
        S.SoftmaxActivation(x),
        S.SoftmaxActivation(x, mode="channel"),
        S.SoftmaxOutput(x),
        S.SoftmaxOutput(x, multi_output=True, use_ignore=True),
        S.SoftmaxOutput(x, preserve_shape=True),
        S.LogisticRegressionOutput(x),
        S.MAERegressionOutput(x),
        S.SVMOutput(S.flatten(x)),
        S.MakeLoss(x),
    ]
    yield "heads", heads, {"x": (2, 3, 2)}


def spatial_cases() -> Iterator[Case]:
    grouped = {"kernel": (3, 2), "num_filter": 2, "num_group": 2, "pad": (2, 1), "stride": (2, 1)}
    heads = [
        S.Convolution(x, dilate=(1, 2), **grouped),
        S.Convolution(y, kernel=(3,), num_filter=2, stride=(2,), no_bias=True, layout="NCW"),
        S.Deconvolution(x, adj=(1, 0), no_bias=False, **grouped),
        S.Deconvolution(x, kernel=(3, 3), num_filter=1, stride=(2, 2), target_shape=(8, 6)),
        S.Crop(x, h_w=(2, 2), offset=(2, 0)),
        S.Crop(x, S.Crop(x, h_w=(1, 2)), center_crop=True),
        S.UpSampling(x, scale=2, sample_type="nearest"),
        S.UpSampling(x, S.var("filter"), scale=3, num_filter=4, sample_type="bilinear", num_args=2),
    ]
    yield "convolution", heads, {"x": (1, 4, 4, 3), "y": (2, 2, 7)}
    heads = [S.Pooling(x, kernel=(2, 2)), S.contrib.AdaptiveAvgPooling2D(x, output_size=(3, 1))]
    window = {"kernel": (3, 2), "stride": (2, 3), "pad": (1, 0)}
    for kind in ("max", "avg", "sum"):
        heads += [
            S.Pooling(x, pool_type=kind, global_pool=True),
            S.Pooling(x, pool_type=kind, **window),
            S.Pooling(x, pool_type=kind, pooling_convention="full", **window),
            S.Pooling(y, pool_type=kind, pooling_convention="full", kernel=(3,), stride=(2,)),
        ]
    heads += [
        S.Pooling(x, pool_type="avg", pooling_convention="full", count_include_pad=False, **window)
    ]
    yield "pooling", heads, {"x": (1, 2, 6, 7), "y": (2, 1, 6)}
    beyond = {"kernel": (1, 1), "stride": (3, 3), "pooling_convention": "full"}
    heads = [S.maximum(S.Pooling(x, **beyond), -9), S.Pooling(x, pool_type="sum", **beyond)]
    yield "empty_windows", heads, {"x": (1, 1, 5, 4)}


def arithmetic_cases() -> Iterator[Case]:
    anywhere = "abs sign square exp expm1 erf relu sigmoid sin cos sinh cosh tanh negative arctan"
    heads = [getattr(S, op)(x) for op in f"{anywhere} arcsinh softsign BlockGrad identity".split()]
    within_one = "sqrt rsqrt log log1p log2 log10 reciprocal tan arcsin arccos arctanh"
    heads += [getattr(S, op)(S.sigmoid(x)) for op in within_one.split()]
    heads += [S.arccosh(x * x + 2), S.clip(x, -0.2, 0.3), S.Cast(S.Cast(x * 5, "int32"), "float64")]
    yield "unary", heads, {"x": (4,)}
    heads = [S.add_n(x, y, x), S.where(x > y, x, -y), 2 - x, 2 / x, S.pow(2, x)]
    both = "maximum minimum power equal not_equal greater greater_equal lesser lesser_equal"
    for op in f"plus minus mul div {both}".split():
        heads += [
            getattr(S._internal, f"_{op}")(x, y),
            getattr(S._internal, f"_{op}_scalar")(x, scalar=2),
            getattr(S, f"broadcast_{op}")(x, S.reshape(y, (3, 1))),
        ]
    yield "binary", heads, {"x": [1, 2, 3], "y": [3, 2, 0.5]}
    heads = [
        S.sum(x),
        S.mean(x, axis=(0, -1), keepdims=True),
        S.max(x, axis=1, exclude=True),
        S.min(x, axis=0),
        S.argmax(x, axis=-1),
        S.argmin(x),
        S.norm(x, axis=1),
        S.norm(x, ord=1, axis=2),
        S.dot(x, S.transpose(y)),
        S.dot(x, y, transpose_a=True),
        S.dot(x, y, transpose_b=True),
        S.dot(S.reshape(x, -1), S.reshape(x, -1)),
        S.batch_dot(x, y, transpose_b=True),
    ]
    yield "reductions", heads, {"x": (2, 3, 4), "y": (2, 1, 4)}


def shape_cases() -> Iterator[Case]:
    codes = [(4, 0, 2), (-1, 0), (2, -2), (-2, 1), (-3, 4), (0, -3), (0, 0, -4, -1, 2)]
    heads = [S.reshape(x, shape) for shape in [*codes, (-4, 1, -1, -2)]]
    heads += [
        S.reshape(x, (-1, 0), reverse=True),
        S.Reshape(x, target_shape=(3, 0)),
        S.Reshape(x, target_shape=(9, 0, 2), keep_highest=True),
        S.reshape_like(x, S.transpose(x)),
        S.flatten(S.reshape(x, -1)),
        S.squeeze(S.expand_dims(x, -2)),
    ]
    yield "reshape", heads, {"x": (2, 3, 4)}
    column = S.slice_axis(x, axis=1, begin=-1, end=None)
    heads = [
        S.transpose(x, (1, 2, 0)),
        S.transpose(S.flatten(x), (0, 1)),
        S.transpose(S.flatten(x), (1, 0)),
        S.swapaxes(x, 0, 2),
        S.concat(x, column),
        S.stack(column, -column, axis=-1),
        *S.split(x, 3, squeeze_axis=True),
        S.slice(x, begin=(None, 2, 1), end=(1, 0, None), step=(None, -1, 2)),
        S.slice_like(x, column, axes=(1,)),
        S.reverse(x, (0, 2)),
        S.tile(column, (2, 1)),
        S.repeat(column, 2, axis=0),
        S.broadcast_to(column, (0, 2, 0)),
        S.broadcast_axis(column, axis=1, size=2),
        S.broadcast_like(column, x),
        S.zeros((2, 0, 4)) + S.ones_like(x) + S.full((2, 3, 4), 2.5) + S.zeros_like(x),
    ]
    widths = (0, 0, 0, 0, 1, 0, 2, 1)
    heads += [S.pad(y, mode, widths, constant_value=3) for mode in ("constant", "edge", "reflect")]
    yield "rearrange", heads, {"x": (2, 3, 4), "y": (1, 1, 2, 3)}


def sequence_cases() -> Iterator[Case]:
    for mode in ("lstm", "gru", "rnn_tanh", "rnn_relu"):
        stack = {"num_layers": 2, "bidirectional": True, "p": 0.5, "state_outputs": True}
        states = {"state": S.var("h"), **({"state_cell": S.var("c")} if mode == "lstm" else {})}
        heads = list(S.RNN(x, mode=mode, state_size=2, **stack, **states))
        yield mode, heads, {"x": (3, 2, 3), **{each.name: (4, 2, 2) for each in states.values()}}
    layer = gluon.rnn.LSTM(2, num_layers=2, bidirectional=True, layout="NTC")
    yield "gluon_lstm", [layer(x)], {"x": (2, 3, 3)}
    yield "unrolled", [mx.rnn.GRUCell(2).unroll(2, x, merge_outputs=True)[0]], {"x": (3, 2, 3)}
    heads = [S.SequenceLast(x), S.SequenceReverse(x)]
    heads += [op(x, y, use_sequence_length=True) for op in (S.SequenceLast, S.SequenceReverse)]
    heads += [S.SequenceMask(S.swapaxes(x, 0, 1), y, use_sequence_length=True, value=7, axis=1)]
    yield "sequences", heads, {"x": (3, 2, 2), "y": [2, 3]}


def rounding_cases() -> Iterator[Case]:
    heads = [op(x) for op in (S.floor, S.ceil, S.trunc, S.fix, S.round, S.rint, S.logical_not)]
    halves = [-2.5, -1.5, -1.25, -0.5, 0, 0.49999997, 0.5, 0.75, 1.5, 2.5, 3]
    yield "rounding", heads, {"x": halves}
    heads = [S._internal._rmod_scalar(x, scalar=7), S.Cast(x, "int32") % S.Cast(y, "int32")]
    heads[-1] = S.Cast(heads[-1], "float32")
    for op in ("mod", "hypot", "logical_and", "logical_or", "logical_xor"):
        heads += [
            getattr(S._internal, f"_{op}")(x, y),
            getattr(S._internal, f"_{op}_scalar")(x, scalar=-2),
            getattr(S, f"broadcast_{op}")(x, S.reshape(y, (-1, 1))),
        ]
    yield "remainders", heads, {"x": [7, -7.5, 6, 0, 1, 999.5], "y": [3, 2, -3, 0, 0.1, -0.3]}


def unrolled(cell: Any, merged: bool = True, **options: Any) -> list[Any]:
    """The outputs of three steps over x, and the last states."""
    outputs, states = cell.unroll(3, x, merge_outputs=merged, **options)
    heads = [outputs] if merged else list(outputs)
    for state in states:  # a bidirectional cell gives a list for each direction
        heads += state if isinstance(state, list) else [state]
    return heads


def cell_cases() -> Iterator[Case]:
    """The first state of each is a `_zeros` with a batch of 0."""
    old, new, contrib = mx.rnn, gluon.rnn, gluon.contrib.rnn
    stack = old.SequentialRNNCell()
    stack.add(old.ZoneoutCell(old.GRUCell(2, "first_"), 0.5, 0.5))
    stack.add(old.DropoutCell(0.5))
    stack.add(old.ResidualCell(old.RNNCell(2, prefix="second_")))
    fused = old.FusedRNNCell(2, 2, "gru", bidirectional=True, get_next_state=True)
    cells = {
        "zoneout": old.ZoneoutCell(old.LSTMCell(2), 0.5, 0.5),
        "zoneout_outputs": old.ZoneoutCell(old.RNNCell(2), zoneout_outputs=0.5),
        "stack": stack,
        "bidirectional": old.BidirectionalCell(old.LSTMCell(1, "l_"), old.GRUCell(2, "r_")),
        "fused": fused,
        "gluon_zoneout": new.ZoneoutCell(new.GRUCell(2), 0.5, 0.5),
        "gluon_residual": new.ResidualCell(new.RNNCell(2)),
        "gluon_variational": contrib.VariationalDropoutCell(new.RNNCell(2), 0.5, 0.5, 0.5),
        "gluon_projected": contrib.LSTMPCell(3, 2),
    }
    for name, cell in cells.items():
        yield f"cell_{name}", unrolled(cell), {"x": (4, 3, 2)}
    both = new.BidirectionalCell(new.RNNCell(2), new.RNNCell(1))
    yield "cell_gluon_lengths", unrolled(both, valid_length=y), {"x": (2, 3, 2), "y": [2, 3]}
    cells = {
        "conv_zoneout": old.ZoneoutCell(old.ConvGRUCell((2, 1, 3, 2), 2), zoneout_states=0.5),
        "conv_lstm": old.ConvLSTMCell((2, 1, 3, 2), 1),
        "gluon_conv": contrib.Conv2DGRUCell((1, 3, 2), 2, 3, 3, i2h_pad=1),
    }
    for name, cell in cells.items():
        yield f"cell_{name}", unrolled(cell, merged=False), {"x": (2, 3, 1, 3, 2)}


def inference_cases() -> Iterator[Case]:
    shared = S.ones((0, 3))
    image = S.Convolution(S.ones((0, 1, 0, 0)), kernel=(2, 3), pad=(0, 1), num_filter=1)
    parts = S.split(S.ones((0, 6)), 2)
    heads = [
        shared * 2,  # only the next head tells its shape
        shared + x,
        S.where(x > 0, x, S.ones((0, 0))),
        S.where(S.sum(x, 1) > 0, S.full((0, 3), 2), x),
        S.add_n(S.ones((2, 0)), S.ones((0, 3)), x),
        S.ones((2, 0)) + S.ones((0, 3)),
        S._internal._ones() + S.ones((-1, 3)) + x,
        S.concat(S.ones((0, 2)), x),
        S.transpose(S.ones((3, 0))) + x,
        S.expand_dims(S.ones((0, 3)), 0) + S.expand_dims(x, 0),
        S.reshape(S.ones((3, 0)), (-1, 3)) + x,
        S.reverse(S.ones((0, 3)), 1) + x,
        S.FullyConnected(S.ones((0, 2, 2)), num_hidden=3, flatten=False) + S.stack(x, -x),
        parts[0] * (parts[1] + x),
        image + S.reshape(x, (1, 1, 2, 3)),
    ]
    yield "unknown_lengths", heads, {"x": (2, 3)}


def old_name_cases() -> Iterator[Case]:
    """Ops that are named as if they were another, and attributes that leave a prediction alone."""
    full = {"pooling_convention": "full"}
    windows: list[dict[str, Any]] = [
        {"kernel": (2, 2), "stride": (2, 2), **full},
        {"kernel": (2, 3), "pad": (1, 2)},
        {"kernel": (2, 2), "stride": (2, 2), "pad": (1, 1), **full},
        {"kernel": (1, 1), "stride": (4, 4), "pad": (2, 0), **full},
        {"kernel": (2, 2), "stride": (2, 2), "pad": (1, 1), "global_pool": True},
    ]
    heads = [
        S.Pooling_v1(x, pool_type=kind, **window)
        for kind in ("max", "avg", "sum")
        for window in windows
    ]
    yield "pooling_v1", heads, {"x": [[[[-1, -2, -3], [-4, -5, -6], [-7, -8, -9]]]]}
    window = {"kernel": (3, 2), "stride": (2, 1), "pad": (1, 2)}
    heads = [
        S.Convolution_v1(x, num_filter=2, num_group=2, dilate=(1, 2), workspace=1, **window),
        S.BatchNorm_v1(x),
        S.BatchNorm_v1(x, fix_gamma=False, eps=0.1),
        S.contrib.SyncBatchNorm(x, key="shared", ndev=2, fix_gamma=False),
        S.Pooling(x, pool_type="avg", global_pool=True, p_value=2, **window, **full),
        S.UpSampling(x, scale=2, sample_type="nearest", multi_input_mode="sum", num_filter=7),
        S.Embedding(S.argmax(x, axis=1), input_dim=2, output_dim=1, sparse_grad=True),
        S.Softmax(x, grad_scale=3, smooth_alpha=0.2, normalization="valid", ignore_label=0),
        S.SVMOutput(S.flatten(x), margin=2, regularization_coefficient=3, use_linear=True),
        S.MakeLoss(x, grad_scale=2, valid_thresh=0.1, normalization="batch"),
        S.make_loss(x),
    ]
    yield "old_names", heads, {"x": (2, 2, 3, 2)}


def scalar_cases() -> Iterator[Case]:
    both_ways = "minus rminus div rdiv mod rmod power rpower"
    comparisons = "equal not_equal greater greater_equal lesser lesser_equal"
    logic = "logical_and logical_or logical_xor"
    ops = f"plus mul hypot maximum minimum {both_ways} {comparisons} {logic}".split()
    settings: list[dict[str, bool]] = [{}, {"is_int": True}, {"is_int": False}]
    for element in ("int32", "int64", "uint8", "bool", "float32"):
        heads = []
        for setting in settings:
            results = [
                getattr(S._internal, f"_{op}_scalar")(x, 0.5 if op in logic else 2.5, **setting)
                for op in (ops if setting != {"is_int": True} or element == "int32" else ["plus"])
            ]
            heads.append(S.stack(*results))
        values = np.array([1, 2, 3, 7 if element == "uint8" else -7], element)
        yield f"scalars_{element}", heads, {"x": values}
    heads = [x + 300, x > -1, x**2, S.clip(x, -1, 100.5), S._internal._plus_scalar(x)]
    heads += [S.Cast(S.Cast(x, "float32") - 2, "uint8"), S.amp_cast(x, dtype="float32")]
    yield "bytes", heads, {"x": np.array([1, 2, 200], "uint8")}


def extreme_cases() -> Iterator[Case]:
    """Results are divided by a term of their size, so that one tolerance suits all elements."""
    for element in ("float32", "float64"):
        limits = np.finfo(element)
        reach = 0.99 * np.log(limits.max)
        a, b = (
            np.exp(RANDOM.uniform(-reach, reach, 12)) * RANDOM.choice([-1, 1], 12) for _ in "ab"
        )
        a = np.append(a, [limits.max, -limits.max, 1e20, 6]).astype(element)
        b = np.append(b, [limits.max / 1.001, limits.tiny * 3.3, 0.1, -3]).astype(element)
        column = S.reshape(y, (-1, 1))
        heads = [S.broadcast_div(S.broadcast_mod(x, column), column), x % 0.3]
        heads += [S.hypot(x / 2, y / 2) / S.maximum(S.abs(x), S.abs(y))]
        yield f"magnitudes_{element}", heads, {"x": a, "y": b}
        a = np.array([5, -5, 5, np.inf, 1, np.nan, np.nan, 0], element)
        b = np.array([np.inf, np.inf, -np.inf, 2, np.nan, 0, np.inf, 0], element)
        yield f"infinities_{element}", [x % y, S.hypot(x, y)], {"x": a, "y": b}
    a = np.array([2**31 - 1, -7, 7, -(2**31) + 1, 3, -1], "int32")
    b = np.array([1, 2, -2, 10, 19, -3], "int32")
    small = S.clip(x, -7, 3)
    heads = [x / y, x % y, S.broadcast_div(x, S.reshape(y, (-1, 1))), small**y, S.hypot(small, y)]
    yield "integers", heads, {"x": a, "y": b}
    large = x * (2**31 + 11) + 1  # of 62 bits
    divisors = (y, y * y * 999_999_937 + 1, large + 1, large - 2, -large)
    heads = [(large - large / each * each) % 1000 for each in divisors] + [large % y]
    yield "long_integers", heads, {"x": a.astype("int64"), "y": b.astype("int64")}
    counts = S.var("counts", shape=(3,), dtype="int32")
    yield "declared_weight", [S.Cast((counts + 3) / 2, "float32") + x], {"x": (3,)}


def seeded(name: str, given: Any) -> Any:
    """The values given, or random ones for a shape."""
    if isinstance(given, np.ndarray):
        return mx.nd.array(given, dtype=given.dtype)
    if isinstance(given, list):
        return mx.nd.array(given)
    low, high = (0.01, 0.5) if name.endswith("var") else (-1, 1)
    return mx.nd.array(RANDOM.uniform(low, high, given))


def run(symbol: Any, given: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any], list[Any]]:
    """The inputs, the weights under the names that a .params file has, and the outputs."""
    inputs = {name: seeded(name, each) for name, each in given.items()}
    types = {name: each.dtype for name, each in inputs.items()}
    shapes = {name: each.shape for name, each in inputs.items()}
    executor = symbol.simple_bind(mx.cpu(), "null", types, **shapes)
    weights = {}
    for kind, arrays in (("arg", executor.arg_dict), ("aux", executor.aux_dict)):
        for name, array in arrays.items():
            if name not in inputs and not name.endswith("label"):
                array[:] = weights[f"{kind}:{name}"] = seeded(name, array.shape).astype(array.dtype)
    return inputs, weights, executor.forward(**inputs)


def write_cases(stem: str, *families: Iterator[Case]) -> None:
    lines = []
    arrays: dict[str, Any] = {}
    for case, heads, given in chain(*families):
        symbol = S.Group(heads)
        inputs, weights, outputs = run(symbol, given)
        arrays |= {f"{case}/input/{name}": value for name, value in inputs.items()}
        arrays |= {f"{case}/weight/{name[4:]}": value for name, value in weights.items()}
        arrays |= {f"{case}/output/{i}": value for i, value in enumerate(outputs)}
        text = json.dumps(json.loads(symbol.tojson()), separators=(",", ":"))
        lines.append(f'"{case}":{text}')
    (DATA / f"{stem}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    mx.nd.save(str(DATA / f"{stem}.params"), arrays)


def write_net() -> None:
    """Its result is made of small integers, so that files can be compared byte for byte."""
    features = S.BatchNorm(S.Convolution(x, kernel=(3, 3), num_filter=4, name="conv"), name="bn")
    scores = S.FullyConnected(S.relu(features), num_hidden=5, name="fc")
    symbol = S.argmax(S.SoftmaxOutput(scores, name="softmax"), axis=1)
    inputs, weights, outputs = run(symbol, {"x": (8, 1, 4, 4)})
    (DATA / "net-symbol.json").write_text(symbol.tojson() + "\n")
    mx.nd.save(str(DATA / "net-0000.params"), weights)
    np.save(DATA / "net-input.npy", inputs["x"].asnumpy())
    np.save(DATA / "net-output.npy", outputs[0].asnumpy())


if __name__ == "__main__":
    # Add cases after write_net: net.json and net.safetensors copy the random weights that it draws.
    ordinary = dense_cases(), spatial_cases(), arithmetic_cases(), shape_cases(), sequence_cases()
    write_cases("cases", *ordinary, rounding_cases())
    write_net()
    write_cases("inference", cell_cases(), inference_cases())
    write_cases("variants", old_name_cases(), scalar_cases(), extreme_cases())
