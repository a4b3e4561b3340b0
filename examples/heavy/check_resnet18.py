"""Compares the resnet18 example with timm, run in float64 on the same file.

Usage: python check_resnet18.py PROGRAM [MODEL.safetensors]

MODEL is that of timm/resnet18.a1_in1k. Without it, the model is downloaded.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import timm
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

TOLERANCE = 1e-4


def make_images() -> torch.Tensor:
    """Random patterns, from broad patches of colour down to noise."""
    torch.manual_seed(0)
    patterns = [torch.rand(1, 3, side, side) for side in (4, 28, 224)]
    resized = [torch.nn.functional.interpolate(each, 224, mode="bilinear") for each in patterns]
    return (255 * torch.cat(resized)).byte()


def main(program: str, given_model: str = "") -> int:
    weights = given_model or hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    images = make_images()
    with tempfile.TemporaryDirectory() as folder:
        images_file, logits_file = Path(folder, "images.npy"), Path(folder, "logits.npy")
        np.save(images_file, images.numpy())
        subprocess.run([program, weights, images_file, logits_file], check=True)
        actual = torch.from_numpy(np.load(logits_file))

    model = timm.create_model("resnet18.a1_in1k")
    model.load_state_dict(load_file(weights))
    mean, deviation = (torch.tensor(model.default_cfg[k]).view(3, 1, 1) for k in ("mean", "std"))
    expected = model.double().eval()((images.double() / 255 - mean) / deviation).detach()
    error = float(((actual - expected).abs() / expected.abs()).max())
    print(f"timm's classes: {expected.argmax(1).tolist()}; largest relative error {error:.1e}")
    return 0 if error <= TOLERANCE else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) in (2, 3) else __doc__)
