"""Writes scikit-learn's copy of the UCI handwritten digits beside this file, in MNIST's format."""

import random
import struct
from pathlib import Path

from sklearn.datasets import load_digits

SEED = 0
HELD_OUT = 360
SIDE = 8
UNSIGNED_BYTE = 0x08


def write_idx(name: str, shape: tuple[int, ...], elements: bytes) -> None:
    header = struct.pack(f">HBB{len(shape)}I", 0, UNSIGNED_BYTE, len(shape), *shape)
    Path(__file__).with_name(name).write_bytes(header + elements)


def write_split(split: str, samples: list[tuple[list[float], int]]) -> None:
    pixels = bytes(round(pixel * 255 / 16) for image, _ in samples for pixel in image)
    labels = bytes(label for _, label in samples)
    write_idx(f"{split}-images-idx3-ubyte", (len(samples), SIDE, SIDE), pixels)
    write_idx(f"{split}-labels-idx1-ubyte", (len(samples),), labels)


def main() -> None:
    images, labels = load_digits(return_X_y=True)
    # Python promises the same random() in every version, but not the same shuffle().
    generator = random.Random(SEED)
    samples = sorted(
        zip(images.tolist(), labels.tolist(), strict=True), key=lambda _: generator.random()
    )
    write_split("train", samples[HELD_OUT:])
    write_split("t10k", samples[:HELD_OUT])


if __name__ == "__main__":
    main()
