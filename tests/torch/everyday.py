"""Programs in other styles than those of workloads.py, which the shim was not tuned on."""

import copy
import itertools
import json
import random
import sys

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint
from workloads import fingerprint

DEVICE = "cuda"


def randn(*shape):
    return torch.randn(*shape).to(DEVICE)


def convnet_with_scaler():
    model = nn.Sequential(
        nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.Hardswish(), nn.MaxPool2d(2),
        nn.Flatten(), nn.Linear(36, 3),
    ).to(DEVICE)  # fmt: skip
    optimizer = torch.optim.SGD(model.parameters(), 0.1, 0.9, nesterov=True, weight_decay=0.01)
    scaler = torch.amp.GradScaler(init_scale=2.0**14, growth_interval=3)
    x, y = randn(3, 2, 8, 8), torch.tensor([0, 2, 1], device=DEVICE)
    while True:
        optimizer.zero_grad()
        with torch.autocast(DEVICE, torch.float16):
            loss = F.cross_entropy(model(x), y, label_smoothing=0.1)
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        yield [loss, *model.parameters()]


def accumulation_with_checkpoints_and_ema():
    model = nn.Sequential(nn.Linear(8, 24), nn.GLU(), nn.LayerNorm(12), nn.Mish()).to(DEVICE)
    average = copy.deepcopy(model).requires_grad_(False)
    optimizer = torch.optim.RMSprop(model.parameters(), momentum=0.5, centered=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 9)
    x = randn(2, 5, 8)
    while True:
        for batch in x:
            (checkpoint(model, batch, use_reentrant=False).square().mean() / 2).backward()
        nn.utils.clip_grad_value_(model.parameters(), 0.05)
        optimizer.step()
        optimizer.zero_grad(set_to_none=False)
        schedule.step()
        with torch.no_grad():
            torch._foreach_lerp_(list(average.parameters()), list(model.parameters()), 0.01)
        yield list(average.parameters())


def policy_gradient():
    model = nn.Linear(4, 4).to(DEVICE)
    optimizer = torch.optim.Adam(model.parameters(), amsgrad=True, foreach=False)
    state, advantage = randn(7, 4), randn(7, 1)
    while True:
        mean, spread = model(state).chunk(2, 1)
        policy = torch.distributions.Normal(mean, F.softplus(spread) + 1e-3)
        ratio = (policy.log_prob(policy.sample()) + 1).exp()
        loss = -torch.min(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        yield list(model.parameters())


def ragged_batches():
    table, chooser = randn(20, 6).bfloat16(), random.Random(0)
    while True:
        ids = torch.randint(0, 20, (2, chooser.randrange(1, 12))).to(DEVICE)
        x = table[ids].float()
        x = x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6)
        x = torch.cat([-x[..., 3:], x[..., :3]], -1) * 0.5 + x
        yield [x.masked_fill((ids % 3 == 0)[..., None], -1).bfloat16()]


def wave_equation_in_doubles():
    now, before = randn(19, 23).double(), randn(19, 23).double()
    while True:
        for _ in range(3):
            curvature = now.roll(1, 0) + now.roll(-1, 0) + now.roll(1, 1) - 3 * now
            before, now = now, 2 * now - before + 0.1 * curvature
            now[0], now[:, -1] = 0, now[:, -2]
        yield [now]


def integer_automaton_on_two_streams():
    cells, side = torch.randint(0, 1 << 30, (333,)).to(DEVICE), torch.cuda.Stream()
    total = torch.zeros(333, device=DEVICE)
    for step in itertools.count():
        cells = ((cells ^ (cells << 13)) + step) & 0x7FFFFFFF
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            total += torch.where(cells % 5 > 2, cells.to(torch.uint8) / 7, total * -0.5)
        torch.cuda.current_stream().wait_stream(side)
        yield [total, cells]


PROGRAMS = [
    convnet_with_scaler, accumulation_with_checkpoints_and_ema, policy_gradient, ragged_batches,
    wave_equation_in_doubles, integer_automaton_on_two_streams,
]  # fmt: skip

if __name__ == "__main__":
    name, steps = sys.argv[1], int(sys.argv[2])
    torch.manual_seed(0)
    torch.backends.cudnn.deterministic = True
    program = {program.__name__: program for program in PROGRAMS}[name]()
    kept = [[t.detach().clone() for t in next(program)] for _ in range(steps)]
    print(json.dumps([fingerprint(t).hex() for step in kept for t in step]))
