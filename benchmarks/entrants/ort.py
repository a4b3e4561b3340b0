"""ONNX Runtime, on the export of a PyTorch module."""

import io
import warnings
from collections.abc import Iterator

import onnxruntime
import torch
from problem import Entry, Problem, looped

from entrants import Stage


def forward(problem: Problem, stage: Stage) -> Iterator[Entry]:
    (x,), y = problem.inputs, problem.output
    model = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # about tracing, and the newer exporter
        torch.onnx.export(
            problem.network,
            (torch.from_numpy(x),),
            model,
            input_names=["x"],
            output_names=["y"],
            opset_version=20,
            dynamo=False,
        )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = stage.threads
    session = onnxruntime.InferenceSession(model.getvalue(), options, ["CPUExecutionProvider"])
    # Bound to the problem's memory, so that a call copies nothing.
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, x.dtype, x.shape, x.ctypes.data)
    binding.bind_output("y", "cpu", 0, y.dtype, y.shape, y.ctypes.data)
    yield looped("ONNX Runtime", lambda: session.run_with_iobinding(binding) or y)
