"""Prints the seconds of a training step with tiny kernels, so that the host sets the pace."""
import time

import torch

weights = [torch.empty(256, device="cuda", requires_grad=True) for _ in range(50)]
optimizer = torch.optim.SGD(weights, lr=0.1, momentum=0.9, foreach=False)
inputs = torch.empty(256, device="cuda")


def step() -> None:
    values = inputs
    for weight in weights:
        values = torch.relu(values * weight + inputs)
    optimizer.zero_grad()
    values.backward(inputs)
    optimizer.step()


for _ in range(100):
    step()
start = time.perf_counter()
for _ in range(1000):
    step()
torch.cuda.synchronize()
print((time.perf_counter() - start) / 1000, torch.cuda.memory_stats()["allocation.all.allocated"])
