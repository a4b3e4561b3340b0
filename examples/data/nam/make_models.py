"""Writes small .nam files with random weights, a stereo input, and each model's output for it.

Between them the models use every setting that play_nam supports. The outputs come from PyTorch's
layers in doubles, over the whole signal after the silence on which the models settle.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

Config = dict[str, Any]
Tensor = Any  # [batch, channels, time]
Function = Callable[[Tensor], Tensor]

FOLDER = Path(__file__).resolve().parent
RATE = 1000  # low, so that half a second of silence is short
SILENCE = RATE // 2  # it must also cover each WaveNet's receptive field


@dataclass
class Model:
    file: Config
    run: Function


def draw(weights: list[float], *shape: int, limit: float = 0.7) -> Tensor:
    """Random numbers with few digits, which are also appended to `weights`."""
    values = ((torch.rand(shape, dtype=torch.float64) * 2 - 1) * limit).round(decimals=2)
    weights += values.flatten().tolist()
    return values


def causal(
    weights: list[float],
    inputs: int,
    outputs: int,
    taps: int = 1,
    dilation: int = 1,
    groups: int = 1,
    bias: bool = True,
) -> Function:
    weight = draw(weights, outputs, inputs // groups, taps, limit=(inputs * taps / groups) ** -0.5)
    offset = draw(weights, outputs) if bias else None
    return lambda x: functional.conv1d(
        functional.pad(x, ((taps - 1) * dilation, 0)), weight, offset, 1, 0, dilation, groups
    )


def activate(x: Tensor, setting: str | Config) -> Tensor:
    options = {"type": setting} if isinstance(setting, str) else dict(setting)
    kind = options.pop("type")
    if kind == "PReLU":
        return functional.prelu(x, x.new_tensor(options["negative_slopes"]))
    if kind == "Fasttanh":
        a, b, c = 2.45550750702956, 0.893229853513558, 0.821226666969744
        d, e, m = 2.44506634652299, 0.814642734961073, x.abs()
        return x * (a + a * m + b * m**2 + c * m**3) / (d + (d + m**2) * (m + e * m**2))
    if kind == "LeakyHardtanh":
        low, high = options["min_val"], options["max_val"]
        below = low + (x - low) * options["min_slope"]
        above = high + (x - high) * options["max_slope"]
        return torch.where(x < low, below, torch.where(x > high, above, x))
    return getattr(nn, kind)(**options)(x)


def layer(config: Config, index: int, weights: list[float]) -> Callable[..., Tensor]:
    """From x and the condition to the next x and the skip."""

    def own(key: str, default: Any = None) -> Any:
        value = config.get(key, default)
        return value[index] if isinstance(value, list) else value

    channels, conditions = config["channels"], config["condition_size"]
    narrow = own("bottleneck", channels)
    mode = own("gating_mode", "gated" if config.get("gated") else "none")
    wide = narrow if mode == "none" else 2 * narrow
    taps = own("kernel_sizes") or config["kernel_size"]
    conv = causal(weights, channels, wide, taps, own("dilations"), own("groups_input", 1))
    mixin = causal(weights, conditions, wide, groups=own("groups_input_mixin", 1), bias=False)
    residual, skip = own("layer1x1", {"active": True, "groups": 1}), own("head1x1")
    to_residual = to_skip = None
    if residual["active"]:
        to_residual = causal(weights, narrow, channels, groups=residual["groups"])
    if skip:
        to_skip = causal(weights, narrow, skip["out_channels"], groups=skip["groups"])
    widths = {
        "conv_pre": channels,
        "conv_post": wide,
        "input_mixin_pre": conditions,
        "input_mixin_post": wide,
        "activation_pre": wide,
        "activation_post": narrow,
        "layer1x1_post": channels,
        "head1x1_post": skip["out_channels"] if skip else 0,
    }
    films = {
        place: causal(weights, conditions, width * (1 + film["shift"]), groups=film["groups"])
        for place, width in widths.items()
        if (film := own(f"{place}_film")) and film["active"]
    }

    def run(x: Tensor, condition: Tensor) -> Tensor:
        def modulate(place: str, value: Tensor) -> Tensor:
            if place not in films:
                return value
            scale, *shift = films[place](condition).split(widths[place], 1)
            return value * scale + sum(shift)

        z = modulate("conv_post", conv(modulate("conv_pre", x)))
        z = z + modulate("input_mixin_post", mixin(modulate("input_mixin_pre", condition)))
        value, *gate = modulate("activation_pre", z).split(narrow, 1)
        z = activate(value, own("activation"))
        if gate:
            weight = activate(gate[0], own("secondary_activation", "Sigmoid"))
            z = z * weight if mode == "gated" else torch.lerp(value, z, weight)
        z = modulate("activation_post", z)
        if to_residual:
            x = x + modulate("layer1x1_post", to_residual(z))
        return x, modulate("head1x1_post", to_skip(z)) if to_skip else z

    return run


def file_of(architecture: str, config: Config, weights: list[float]) -> Config:
    about = {"version": "0.7.0", "architecture": architecture, "sample_rate": RATE}
    return {**about, "config": config, "weights": weights}


def wavenet(arrays: list[Config], head: Config | None = None, source: Model | None = None) -> Model:
    weights: list[float] = []
    stages = []
    for array in arrays:
        rechannel = causal(weights, array["input_size"], array["channels"], bias=False)
        layers = [layer(array, index, weights) for index in range(len(array["dilations"]))]
        skips = array.get("head1x1", {}).get("out_channels", array.get("bottleneck"))
        end = array.get("head") or {"out_channels": array["head_size"], "bias": array["head_bias"]}
        width, taps = end["out_channels"], (end.get("kernel_size", 1), end.get("head_dilation", 1))
        ending = causal(weights, skips or array["channels"], width, *taps, bias=end["bias"])
        stages.append((rechannel, layers, ending))
    last_steps = []
    if head:
        widths = [
            width,
            *[head["channels"]] * (len(head["kernel_sizes"]) - 1),
            head["out_channels"],
        ]
        for inputs, outputs, size in zip(widths, widths[1:], head["kernel_sizes"], strict=False):
            last_steps.append((head["activation"], causal(weights, inputs, outputs, size)))
    scale = 0.8
    weights.append(scale)

    def run(samples: Tensor) -> Tensor:
        condition = source.run(samples) if source else samples
        x, total = samples, 0
        for rechannel, layers, ending in stages:
            x = rechannel(x)
            for each in layers:
                x, skip = each(x, condition)
                total = total + skip
            total = ending(total)
        y = total * scale
        for activation, convolution in last_steps:
            y = convolution(activate(y, activation))
        return y

    config = {"layers": arrays, "head": head, "head_scale": scale}
    nested = {"condition_dsp": source.file} if source else {}
    return Model(file_of("WaveNet", config | nested, weights), run)


def lstm(layers: int, hidden: int, outputs: int) -> Model:
    weights: list[float] = []
    net = nn.LSTM(1, hidden, layers).double()
    firsts = []
    for by_input, by_state, bias, second_bias in net.all_weights:
        matrix = draw(weights, 4 * hidden, by_input.shape[1] + hidden, limit=1.5)
        by_input[...], by_state[...] = matrix[:, :-hidden], matrix[:, -hidden:]
        # Unit 0 keeps what it has and takes nothing in, so that its first c outlasts the silence.
        offsets = draw([], 4 * hidden)
        offsets[0], offsets[hidden] = -20, 20
        weights += offsets.tolist()
        bias[...], second_bias[...] = offsets, 0
        firsts.append(draw(weights, 2, 1, hidden))
    head = causal(weights, hidden, outputs)

    def run(samples: Tensor) -> Tensor:
        h, c = torch.stack(firsts, 1).repeat(1, 1, len(samples), 1)
        return head(net(samples.permute(2, 0, 1), (h, c))[0].permute(1, 2, 0))

    config = {"input_size": 1, "hidden_size": hidden, "num_layers": layers, "out_channels": outputs}
    return Model(file_of("LSTM", config, weights), run)


def gated() -> Model:
    """In the older form of the settings."""
    common = {"condition_size": 1, "kernel_size": 3, "gated": True}
    first = {"input_size": 1, "channels": 3, "head_size": 2, "head_bias": False}
    second = {"input_size": 3, "channels": 2, "head_size": 1, "head_bias": True}
    return wavenet(
        [
            common | first | {"activation": "Tanh", "dilations": [1, 2, 140]},
            common | second | {"activation": "ReLU", "dilations": [1, 2, 4]},
        ]
    )


def modulated() -> Model:
    """With every FiLM, gating mode and grouping, a last head, and an LSTM for its condition."""
    places = "conv_pre conv_post input_mixin_pre input_mixin_post activation_pre activation_post"
    films = {
        f"{place}_film": {"active": True, "shift": number % 3 > 0, "groups": 1 + number % 2}
        for number, place in enumerate([*places.split(), "layer1x1_post", "head1x1_post"])
    }
    leaky = {"min_val": -0.1, "max_val": 0.2, "min_slope": 0.3, "max_slope": 0.1}
    first = films | {
        "input_size": 1,
        "condition_size": 2,
        "channels": 4,
        "bottleneck": 2,
        "kernel_sizes": [2, 3, 1],
        "dilations": [1, 5, 1],
        "activation": ["SiLU", {"type": "PReLU", "negative_slopes": [0.1, 0.4]}, "Softsign"],
        "gating_mode": ["gated", "blended", "none"],
        "secondary_activation": ["Hardswish", "Sigmoid", None],
        "groups_input": 2,
        "groups_input_mixin": 2,
        "layer1x1": {"active": True, "groups": 2},
        "head1x1": {"active": True, "out_channels": 6, "groups": 2},
        "head": {"out_channels": 3, "kernel_size": 3, "head_dilation": 2, "bias": True},
    }
    second = {
        "input_size": 4,
        "condition_size": 2,
        "channels": 3,
        "kernel_size": 2,
        "dilations": [2, 3],
        "activation": [{"type": "LeakyHardtanh", **leaky}, {"type": "Hardtanh", "max_val": 0.1}],
        "layer1x1": {"active": False, "groups": 1},
        "conv_pre_film": {"active": False, "shift": True, "groups": 1},
        "slimmable": {"method": "slice_channels_uniform", "kwargs": {"allowed_channels": [1, 3]}},
        "head": {"out_channels": 2, "kernel_size": 1, "bias": False},
    }
    activation = {"type": "LeakyReLU", "negative_slope": 0.2}
    head = {"channels": 3, "out_channels": 1, "kernel_sizes": [2, 1], "activation": activation}
    return wavenet([first, second], head, lstm(1, 3, 2))


def container() -> Model:
    """Two sizes, of which the larger has two layers."""
    small, large = lstm(1, 2, 1), lstm(2, 4, 1)
    sizes = [{"max_value": 0.5, "model": small.file}, {"max_value": 1, "model": large.file}]
    return Model(file_of("SlimmableContainer", {"submodels": sizes}, []), large.run)


def fast() -> Model:
    """With the engine's rational tanh."""
    sizes = {"input_size": 1, "condition_size": 1, "channels": 3, "kernel_size": 2, "head_size": 1}
    rest = {"gated": False, "head_bias": True, "activation": "Fasttanh", "dilations": [1, 2]}
    return wavenet([sizes | rest])


def main() -> None:
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    samples = torch.rand(300, 2) * 2 - 1  # frames, channels
    np.save(FOLDER / "input.npy", samples.numpy())
    signal = functional.pad(samples.double().T[:, None], (SILENCE, 0))
    for make in (gated, modulated, container, fast):
        model = make()
        (FOLDER / f"{make.__name__}.nam").write_text(json.dumps(model.file) + "\n")
        output = model.run(signal)[:, 0, SILENCE:].T.contiguous()
        np.save(FOLDER / f"{make.__name__}_output.npy", output.float().numpy())


if __name__ == "__main__":
    main()
