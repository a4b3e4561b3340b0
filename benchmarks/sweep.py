"""Products of awkward sizes, to find cliffs. They run as Graphs, so they cost no compile time."""

from functools import partial

import cases
from problem import Case


def filled(length: int, bound: int) -> str:
    return f"{length}of{bound}" if bound else str(length)


def matmul(m: int, k: int, n: int, bound: int = 0) -> Case:
    """With a bound, the rows are an upto<bound>."""
    return Case(
        f"matmul_{filled(m, bound)}x{k}x{n}",
        partial(cases.product, m, k, n),
        "graphs",
        ("openblas.gemm", "onednn.gemm"),
        maker="make_matmul",
        sizes=(bound, m, k, n),
    )


def convolution(
    shape: tuple[int, int, int, int],
    outputs: int,
    kernel: int,
    stride: int = 1,
    groups: int = 1,
    bound: int = 0,
) -> Case:
    """With a bound, the batch is an upto<bound>."""
    batch, channels, height, width = shape
    name = f"conv_{filled(batch, bound)}x{channels}x{height}x{width}_to{outputs}_k{kernel}"
    return Case(
        name + (f"s{stride}" if stride > 1 else "") + (f"g{groups}" if groups > 1 else ""),
        partial(cases.convolution, shape, outputs, kernel, stride, groups),
        "graphs",
        ("onednn.convolution",),
        maker="make_convolution",
        sizes=(bound, *shape, outputs, kernel, stride, groups),
    )


CASES = [
    # Odd and prime
    *(matmul(size, size, size) for size in (17, 33, 67, 127, 257, 1009)),
    matmul(131, 787, 251),
    # Skinny
    matmul(1, 1024, 1024),
    matmul(1024, 1024, 1),
    matmul(3, 1024, 1024),
    matmul(1024, 1024, 3),
    matmul(1024, 3, 1024),
    matmul(13, 4099, 13),
    matmul(10007, 16, 16),
    matmul(16, 16, 10007),
    matmul(4096, 256, 10),
    # Ten times the sizes of the table
    matmul(160, 160, 160),
    matmul(640, 640, 640),
    matmul(1280, 7840, 256),
    matmul(128, 784, 2560),
    matmul(10240, 1024, 1024),
    # Partly filled
    *(matmul(rows, 784, 256, bound=1024) for rows in (1, 5, 37, 500)),
    # Odd and prime
    convolution((1, 61, 53, 59), 67, 3),
    convolution((3, 17, 31, 29), 23, 5),
    convolution((1, 127, 13, 11), 131, 3),
    # Skinny
    convolution((1, 3, 224, 224), 16, 3),
    convolution((1, 64, 56, 56), 3, 3),
    convolution((1, 512, 7, 7), 512, 3),
    convolution((1, 32, 2003, 3), 32, 3),
    convolution((64, 64, 4, 4), 64, 3),
    # 1x1
    convolution((1, 256, 56, 56), 64, 1),
    convolution((1, 509, 7, 7), 1021, 1),
    # Strided
    convolution((1, 3, 224, 224), 64, 7, stride=2),
    convolution((1, 64, 57, 57), 128, 3, stride=2),
    convolution((1, 128, 28, 28), 256, 1, stride=2),
    # Depthwise and grouped
    convolution((1, 32, 112, 112), 32, 3, groups=32),
    convolution((1, 144, 56, 56), 144, 3, stride=2, groups=144),
    convolution((1, 576, 14, 14), 576, 5, groups=576),
    convolution((1, 128, 28, 28), 128, 3, groups=4),
    # Ten times the batch, the image and the channels of conv3x3
    convolution((10, 64, 56, 56), 64, 3),
    convolution((1, 64, 560, 56), 64, 3),
    convolution((1, 640, 28, 28), 640, 3),
    # Partly filled
    convolution((3, 32, 28, 28), 32, 3, bound=64),
]
