"""Compares the minilm example with transformers, run in float64 on the same files.

Usage: python check_minilm.py PROGRAM [FOLDER]

FOLDER holds sentence-transformers/all-MiniLM-L6-v2. Without it, the model is downloaded.
"""

import subprocess
import sys
from pathlib import Path

import torch
from huggingface_hub import snapshot_download
from transformers import AutoModel, AutoTokenizer

TOLERANCE = 1e-4
SENTENCES = [
    "The joiner cut a tenon to fit the mortise.",
    "",
    "Unpronounceable xqzvkj, 3.14159 & C++20:\tisn't it TIDY?",
    "a" * 101,
    " ".join(["Each sentence has a length of its own."] * 28) + " Nearly full",
]
NOT_ASCII = ["Où est la bibliothèque ?", "東京は日本の首都です。"]


def embed(program: str, folder: Path, arguments: list[str]) -> torch.Tensor:
    command = [program, str(folder / "model.safetensors"), *arguments]
    lines = subprocess.check_output(command, text=True).splitlines()
    return torch.tensor([[float(number) for number in line.split()] for line in lines])


def main(program: str, given_folder: str = "") -> int:
    folder = Path(
        given_folder
        or snapshot_download(
            "sentence-transformers/all-MiniLM-L6-v2",
            allow_patterns=["model.safetensors", "*.json", "vocab.txt"],
        )
    )
    tokenizer = AutoTokenizer.from_pretrained(folder)
    model = AutoModel.from_pretrained(folder).double()
    ids = tokenizer(SENTENCES + NOT_ASCII)["input_ids"]
    lists = [" ".join(map(str, each)) for each in ids[len(SENTENCES) :]]
    actual = [*embed(program, folder, SENTENCES), *embed(program, folder, ["--ids", *lists])]

    errors = []
    for tokens, embedding in zip(ids, actual, strict=True):
        pooled = model(torch.tensor([tokens])).last_hidden_state[0].detach().mean(0)
        expected = pooled / pooled.norm()
        errors.append(float((embedding - expected).abs().max() / expected.abs().max()))
        print(f"{len(tokens):3} tokens: largest error {errors[-1]:.1e} of the largest element")
    return 0 if all(error <= TOLERANCE for error in errors) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) in (2, 3) else __doc__)
