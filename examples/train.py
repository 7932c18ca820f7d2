"""An ordinary training script, which knows nothing of tgshim.

tgshim run --stats python examples/train.py
"""

import argparse
import hashlib

import torch
from torch import Tensor, nn


def gelu(x: Tensor) -> Tensor:
    """Spelled out, as GPT-2 does: eight kernels forward, and more backward."""
    return 0.5 * x * (1 + torch.tanh(0.7978845608 * (x + 0.044715 * x**3)))


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--steps", type=int, default=60)
    parser.add_argument("--width", type=int, default=32)
    args = parser.parse_args()

    torch.manual_seed(0)
    inputs = torch.randn(2 * args.width, args.width).cuda()
    targets = inputs.sum(1, keepdim=True).sin()
    hidden, head = nn.Linear(args.width, args.width).cuda(), nn.Linear(args.width, 1).cuda()
    parameters = [*hidden.parameters(), *head.parameters()]
    optimizer = torch.optim.AdamW(parameters, lr=0.3 / args.width)

    for step in range(1, args.steps + 1):
        optimizer.zero_grad()
        loss = (head(gelu(hidden(inputs))) - targets).square().mean()
        loss.backward()
        optimizer.step()
        value = loss.item()  # the host waits for the GPU here: a break
        if step % max(args.steps // 3, 1) == 0:
            print(f"step {step}: loss {value!r}")

    weights = b"".join(p.detach().cpu().numpy().tobytes() for p in parameters)
    print("weights:", hashlib.sha256(weights).hexdigest()[:16])


if __name__ == "__main__":
    main()
