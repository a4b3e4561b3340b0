"""Fine-tunes MiniLM's ONNX file in Tenon and its original in PyTorch, and compares the losses.

    python check_fine_tuning.py build/test/examples/fine_tune_onnx

Needs torch and transformers, and downloads both models.
"""

import subprocess
import sys
import tempfile

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import save_file
from transformers import AutoModel, AutoTokenizer

ORIGINAL, EXPORTED = "sentence-transformers/all-MiniLM-L6-v2", "Xenova/all-MiniLM-L6-v2"
TOLERANCE = 1e-4

# Each with the number of its topic.
SENTENCES = {
    "The keeper saved two penalties in the second half.": 0,
    "She won the race.": 0,
    "Simmer the lentils until they are soft, and then add the salt.": 1,
    "This bread needs a hotter oven.": 1,
    "Expect fog.": 2,
    "Heavy rain will reach the coast by the evening.": 2,
}


def main(program: str) -> int:
    torch.manual_seed(0)
    encoder = AutoModel.from_pretrained(ORIGINAL).eval()  # the ONNX file has no dropout
    head = torch.nn.Linear(384, 3)
    batch = AutoTokenizer.from_pretrained(ORIGINAL)([*SENTENCES], padding=True, return_tensors="pt")
    labels = torch.tensor([*SENTENCES.values()])

    with tempfile.TemporaryDirectory() as folder:
        save_file(head.state_dict(prefix="head."), f"{folder}/head.safetensors")
        for name, tensor in {**batch, "labels": labels}.items():
            np.save(f"{folder}/{name}.npy", tensor.numpy())
        command = [program, hf_hub_download(EXPORTED, "onnx/model.onnx"), folder]
        losses = [float(line) for line in subprocess.check_output(command).split()]

    optimiser = torch.optim.Adam([*encoder.parameters(), *head.parameters()], lr=2e-5)
    errors = []
    for ours in losses:
        logits = head(encoder(**batch).last_hidden_state[:, 0])
        loss = torch.nn.functional.cross_entropy(logits, labels)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        errors.append(abs(ours - loss.item()))
        print(f"Tenon {ours:.7f}, PyTorch {loss.item():.7f}")
    return 0 if np.max(errors) < TOLERANCE else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
