"""Takes a step in PyTorch, and writes what reference_pytorch_test.cpp compares with."""

from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor, nn

DATA = Path(__file__).parent / "data"


class Net(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.fc1 = nn.Linear(4, 8)
        self.bn = nn.BatchNorm1d(8)
        self.fc2 = nn.Linear(8, 3)

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.fc2(torch.relu(self.bn(self.fc1(x))))
        return logits


def main() -> None:
    torch.manual_seed(0)
    net = Net()
    save_file(net.state_dict(), DATA / "net.safetensors")
    rows, classes = torch.randn(6, 4), torch.randint(3, (6,))

    optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
    net.train()
    optimizer.zero_grad()
    loss = nn.functional.cross_entropy(net(rows), classes)
    loss.backward()
    optimizer.step()

    net.eval()
    with torch.no_grad():
        scores = net(rows)

    results = {"rows": rows, "classes": classes, "loss": loss.detach(), "scores": scores}
    save_file(results, DATA / "net_results.safetensors")


if __name__ == "__main__":
    main()
