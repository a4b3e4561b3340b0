"""Small networks of well-known designs with random weights, for PyTorch to export to ONNX.

Each function gives a module whose arguments are the inputs that onnx_models.py lists for it.
"""

from collections.abc import Callable
from typing import Any

import torch
import transformers
from networks import Module, Tensor, vary_constant_vectors
from torch import nn
from torch.nn import functional


class Logits(nn.Module):
    """A model of transformers, as a function of plain tensors."""

    def __init__(self, model: Module, *names: str, **settings: Any) -> None:
        super().__init__()
        self.model, self.names, self.settings = model, names, settings

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.model(**dict(zip(self.names, inputs, strict=True)), **self.settings).logits


def resnet() -> Module:
    config = transformers.ResNetConfig(
        layer_type="basic",
        embedding_size=16,
        hidden_sizes=[16, 32, 64, 128],
        depths=[2, 2, 2, 2],
        num_labels=10,
    )
    return Logits(transformers.ResNetForImageClassification(config), "pixel_values")


def vit() -> Module:
    config = transformers.ViTConfig(
        num_hidden_layers=2,
        hidden_size=64,
        num_attention_heads=4,
        intermediate_size=256,
        num_labels=10,
    )
    return Logits(transformers.ViTForImageClassification(config), "pixel_values")


def whisper() -> Module:
    stack = {"layers": 2, "attention_heads": 4, "ffn_dim": 256}
    settings = {f"{side}_{key}": n for side in ("encoder", "decoder") for key, n in stack.items()}
    tokens = {"pad": 0, "bos": 1, "eos": 2, "decoder_start": 1}
    settings |= {f"{name}_token_id": number for name, number in tokens.items()}
    config = transformers.WhisperConfig(d_model=64, vocab_size=1000, **settings)
    model = transformers.WhisperForConditionalGeneration(config)
    inputs = ("input_features", "decoder_input_ids", "decoder_attention_mask")
    return Logits(model, *inputs, use_cache=False)


def normalised(
    inputs: int,
    outputs: int,
    kernel: int,
    activation: Callable[[], Module],
    stride: int = 1,
    groups: int = 1,
) -> Module:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), activation())


class SqueezeExcite(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.narrow, self.widen = nn.Conv2d(width, width // 4, 1), nn.Conv2d(width // 4, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        means = functional.adaptive_avg_pool2d(x, 1)
        return x * functional.hardsigmoid(self.widen(self.narrow(means).relu()))


class Bottleneck(nn.Module):
    def __init__(self, widths: tuple[int, int, int], kernel: int, stride: int) -> None:
        super().__init__()
        inputs, inner, outputs = widths
        activation = nn.Hardswish if kernel == 5 else nn.ReLU
        self.has_shortcut = stride == 1 and inputs == outputs
        self.layers = nn.Sequential(
            normalised(inputs, inner, 1, activation),
            normalised(inner, inner, kernel, activation, stride, groups=inner),
            SqueezeExcite(inner) if kernel == 5 or inner == inputs else nn.Identity(),
            normalised(inner, outputs, 1, nn.Identity),
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.layers(x) + x if self.has_shortcut else self.layers(x)


def mobilenetv3() -> Module:
    return nn.Sequential(
        normalised(3, 16, 3, nn.Hardswish, stride=2),
        Bottleneck((16, 16, 16), kernel=3, stride=2),
        Bottleneck((16, 72, 24), kernel=3, stride=2),
        Bottleneck((24, 88, 24), kernel=3, stride=1),
        Bottleneck((24, 96, 40), kernel=5, stride=2),
        Bottleneck((40, 240, 40), kernel=5, stride=1),
        Bottleneck((40, 120, 48), kernel=5, stride=2),
        normalised(48, 288, 1, nn.Hardswish),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(288, 128),
        nn.Hardswish(),
        nn.Linear(128, 10),
    )


class UNet(nn.Module):
    """It goes up once by a transposed convolution, and once by interpolation."""

    def __init__(self) -> None:
        super().__init__()
        self.stages = nn.ModuleList(
            nn.Sequential(
                normalised(inputs, outputs, 3, nn.ReLU),
                nn.Conv2d(outputs, outputs, 3, padding=1),
                nn.GroupNorm(4, outputs),
                nn.SiLU(),
            )
            for inputs, outputs in ((3, 8), (8, 16), (16, 32), (32, 16), (24, 8))
        )
        self.enlarge, self.classify = nn.ConvTranspose2d(32, 16, 2, stride=2), nn.Conv2d(8, 2, 1)

    def forward(self, image: Tensor) -> Tensor:
        whole = self.stages[0](image)
        half = self.stages[1](functional.max_pool2d(whole, 2))
        quarter = self.stages[2](functional.max_pool2d(half, 2))
        half = self.stages[3](torch.cat((half, self.enlarge(quarter)), dim=1))
        doubled = functional.interpolate(half, scale_factor=2.0, mode="bilinear")
        return self.classify(self.stages[4](torch.cat((whole, doubled), dim=1)))


def unet() -> Module:
    return UNet()


class Policy(nn.Module):
    """One step of a robot's controller."""

    def __init__(self) -> None:
        super().__init__()
        self.memory = nn.LSTM(48, 64)
        first, second, third = nn.Linear(64, 128), nn.Linear(128, 64), nn.Linear(64, 12)
        self.actor = nn.Sequential(first, nn.ELU(), second, nn.ELU(), third, nn.Tanh())

    def forward(self, observation: Tensor, h: Tensor, c: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        features, state = self.memory(observation.clamp(-5, 5)[None], (h, c))
        return self.actor(features[0]), *state


def policy() -> Module:
    return Policy()


def export(name: str, inputs: dict[str, Any], path: str) -> None:
    """With PyTorch's default exporter, at the shapes of these NumPy arrays."""
    torch.manual_seed(0)
    net = vary_constant_vectors(globals()[name]().eval())
    examples = tuple(map(torch.from_numpy, inputs.values()))
    torch.onnx.export(
        net, examples, path, input_names=list(inputs), external_data=False, verbose=False
    )
