"""Writes the files in data/ with NumPy, PyTorch and safetensors, which are the tests' independent source.

The version1_* files there were written by Tenon and are never regenerated: they stand for the files
that users keep. This script checks that Python reads them, and that their checksums are those
that docs/formats.md defines.
"""

import collections
import json
import zipfile
from pathlib import Path

import numpy as np
import torch
import xxhash
from safetensors import safe_open
from safetensors.torch import load_file, save_file

DATA = Path(__file__).parent / "data"
REAL = ["float16", "bfloat16", "float32", "float64"]
WHOLE = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]


def write_npy_files() -> None:
    counting = np.arange(24).reshape(2, 3, 4)
    for name, array, version in [
        ("plain", counting.astype("<f4"), 1),
        ("fortran", np.asfortranarray(counting.astype("<i2")), 1),
        ("version2", counting.astype("u1"), 2),
        ("version3", counting.astype("<f8"), 3),
        ("big_endian_f2", counting.astype(">f2"), 1),
        ("big_endian_i8", np.asfortranarray(counting.astype(">i8")), 1),
        ("scalar", np.array(0.1), 1),
        ("empty", np.zeros((0, 3), "<i4"), 1),
        ("flags", np.array([True, False, True]), 1),
    ]:
        with (DATA / f"{name}.npy").open("wb") as file:
            np.lib.format.write_array(file, array, version=(version, 0))


def write_safetensors_file() -> None:
    real = torch.tensor([1.5, -0.25, 96.0])
    whole = torch.tensor([0, 1, 127])
    tensors = {
        **{name: real.to(getattr(torch, name), copy=True) for name in REAL},
        **{name: whole.to(getattr(torch, name), copy=True) for name in WHOLE},
        "bool": torch.tensor([True, False, True]),
        "count": torch.tensor(2**53 + 1),
        "empty": torch.zeros(0, 3),
    }
    save_file(tensors, DATA / "dtypes.safetensors", metadata={"format": "pt"})


def write_resaved_file() -> None:
    """Tenon's file with its metadata and one key more, in the layout of Python's writer."""
    original = DATA / "version1_checksums.safetensors"
    with safe_open(original, "pt") as file:
        metadata = {**file.metadata(), "format": "pt"}
    save_file(load_file(original), DATA / "resaved.safetensors", metadata=metadata)


def check_checksums(path: Path) -> None:
    content = path.read_bytes()
    start = 8 + int.from_bytes(content[:8], "little")
    header = json.loads(content[8:start])
    metadata = header.pop("__metadata__")
    stored = metadata.pop("tenon.checksums")
    fields = [
        text for item in sorted(metadata.items()) if item[0].startswith("tenon.") for text in item
    ]
    parts = []
    for name, tensor in sorted(header.items()):
        fields += [name, f"{tensor['dtype']}{tensor['shape']}"]
        parts.append(content[start:][slice(*tensor["data_offsets"])])
    described = b"".join(b"%d:%s" % (len(field.encode()), field.encode()) for field in fields)
    assert stored == " ".join(["xxh64", *map(xxhash.xxh64_hexdigest, [described, *parts])])


def check_tenon_files() -> None:
    weights = load_file(DATA / "version1_weights.safetensors")
    checkpoint = load_file(DATA / "version1_checkpoint.safetensors")
    assert sorted(weights) == ["gain", "w"]
    assert checkpoint["random.seed"].item() == 7
    for tensors in (weights, checkpoint):
        torch.testing.assert_close(tensors["w"], torch.tensor([0.9, 0.9]))
        torch.testing.assert_close(tensors["gain"], torch.tensor(2.0))


def write_archives() -> None:
    counting = torch.arange(24.0).reshape(2, 3, 4)
    views = {
        "plain": counting,
        "tied": counting,
        "permuted": counting.permute(2, 0, 1),
        "sliced": counting[1, :, 1::2],
        "expanded": counting[0, 0, 2:].expand(2, 2),
        "scalar": counting[1, 2, 3],
        "empty": counting[:, 3:],
        "parameter": torch.nn.Parameter(torch.tensor([1.5, -2])),
    }
    types = {name: torch.tensor([1, 0, 100]).to(getattr(torch, name)) for name in REAL + WHOLE[:5]}
    torch.save(views | types | {"bool": torch.tensor([True, False])}, DATA / "views.pt")

    net = torch.nn.Sequential(torch.nn.Linear(2, 1), torch.nn.BatchNorm1d(1))
    net[0].weight.data, net[0].bias.data = torch.tensor([[2.0, 3]]), torch.tensor([0.5])
    torch.save(net.state_dict(), DATA / "state_dict.pt")
    extras = {"epoch": 3, "big": 2**40, "loss": 0.25, "note": "ü", "none": None, "flag": True}
    run = {"model": net.state_dict(), "history": [torch.ones(1), {7: torch.zeros(1)}]}
    extras |= {"milestones": collections.Counter([30, 80]), "shape": torch.Size([2, 3])}
    torch.save(run | extras, DATA / "training.pt", pickle_protocol=4)
    torch.save(net[0], DATA / "module.pt")
    torch.save({"x": torch.ones(1)}, DATA / "old.pt", _use_new_zipfile_serialization=False)
    for name in ("views", "training"):
        with zipfile.ZipFile(DATA / f"{name}.pt") as archive:
            (DATA / f"{name}.pkl").write_bytes(archive.read(f"{name}/data.pkl"))

    array = counting.numpy()
    arrays = {"plain": array, "fortran": np.asfortranarray(array), "big": array.astype(">i2")}
    np.savez(DATA / "arrays.npz", **arrays)
    np.savez_compressed(DATA / "compressed.npz", **arrays)


if __name__ == "__main__":
    write_archives()
    write_npy_files()
    write_safetensors_file()
    write_resaved_file()
    check_tenon_files()
    check_checksums(DATA / "version1_checksums.safetensors")
