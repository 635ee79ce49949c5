"""A training step of the SCINet encoder, against the same network written plainly in eager PyTorch.

Both start from the same weights and see the same windows. lablag is timed through `train`, so its figure includes
shuffling, copying and bookkeeping. The two take turns, and each keeps its best time.
"""

import os
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from benchmarks.arguments import command_line
from benchmarks.timing import seconds
from lablag._utils.arrays import Floats
from lablag.models.inference import FixedBatchRunner
from lablag.models.scinet.network import ConvolutionModules, SCINet, reconstruction_error
from lablag.models.training import Schedule, train

STEPS, LEVELS, EXPANSION, KERNEL, RATE = 16, 3, 3, 3, 0.01  # the paper's Table 2
WINDOWS = 2048


def plain_module(modules: ConvolutionModules, block: int, half: int) -> nn.Sequential:
    """One convolution module, holding a copy of lablag's weights."""
    convolutions = []
    for ours in (modules.widen, modules.narrow):
        outputs, kernel, inputs = ours.weight.shape[2:]
        convolution = nn.Conv1d(inputs, outputs, kernel)
        convolution.weight.data = torch.tensor(np.asarray(ours.weight)[block, half]).transpose(1, 2).contiguous()
        convolution.bias = nn.Parameter(torch.tensor(np.asarray(ours.bias)[block, half]))
        convolutions.append(convolution)
    widen, narrow = convolutions
    return nn.Sequential(nn.ReplicationPad1d(KERNEL // 2 + 1), widen, nn.LeakyReLU(0.01), narrow, nn.Tanh())


class PlainTree(nn.Module):
    """An SCI-Block and the two trees below it, on (samples, tags, steps)."""

    def __init__(self, network: SCINet, level: int = 0, block: int = 0) -> None:
        super().__init__()
        self.phi, self.psi = (plain_module(network.tree[level].scaling, block, half) for half in (0, 1))
        self.rho, self.eta = (plain_module(network.tree[level].update, block, half) for half in (0, 1))
        leaf = level + 1 == len(network.tree)
        self.even, self.odd = (
            nn.Identity() if leaf else PlainTree(network, level + 1, 2 * block + half) for half in (0, 1)
        )

    def forward(self, x: Tensor) -> Tensor:
        even, odd = x[..., ::2], x[..., 1::2]
        even, odd = even * torch.exp(self.psi(odd)), odd * torch.exp(self.phi(even))
        even, odd = even - self.eta(odd), odd + self.rho(even)
        return torch.stack([self.even(even), self.odd(odd)], dim=-1).flatten(-2)


class PlainSCINet(nn.Module):
    def __init__(self, network: SCINet) -> None:
        super().__init__()
        self.tree = PlainTree(network)
        self.decoder = nn.Linear(STEPS, STEPS, bias=False)
        self.decoder.weight.data = torch.tensor(np.asarray(network.decoder))

    def forward(self, windows: Tensor) -> Tensor:
        x = windows.transpose(1, 2)
        return self.decoder(self.tree(x) + x).transpose(1, 2)


def plain_steps(plain: PlainSCINet, adam: torch.optim.Adam, batches: list[Tensor]) -> list[float]:
    losses = []
    for batch in batches:
        adam.zero_grad()
        loss = nn.functional.l1_loss(plain(batch), batch)
        loss.backward()  # type: ignore[no-untyped-call]
        adam.step()
        losses.append(loss.item())
    return losses


def check_equal(network: SCINet, batch: Floats) -> None:
    """The same outputs, and the same losses over five steps of Adam, which needs the same gradients."""
    plain = PlainSCINet(network)
    ours = np.asarray(network.decode(FixedBatchRunner(SCINet.encode, network)(batch)))  # type: ignore[arg-type]
    np.testing.assert_allclose(ours, plain(torch.tensor(batch)).detach().numpy(), atol=1e-4)
    theirs = plain_steps(plain, torch.optim.Adam(plain.parameters(), RATE), [torch.tensor(batch)] * 5)
    trained = train(network, reconstruction_error, (batch,), Schedule(5, len(batch), RATE, validation_share=0))
    np.testing.assert_allclose(trained.training, theirs, rtol=2e-3)


def step_times(network: SCINet, windows: Floats, batch_size: int, turns: int) -> tuple[float, float]:
    """Seconds for a step: PyTorch's with the number of threads that suits it best, and lablag's."""
    plain = PlainSCINet(network)
    adam = torch.optim.Adam(plain.parameters(), RATE)
    batches = list(torch.split(torch.tensor(windows), batch_size))[:16]
    schedule = Schedule(3, batch_size, RATE, validation_share=0)
    theirs, ours = [], []
    for _ in range(turns):
        for threads in {1, os.cpu_count() or 1}:
            torch.set_num_threads(threads)
            theirs.append(seconds(partial(plain_steps, plain, adam, batches)) / len(batches))
        spent = seconds(partial(train, network, reconstruction_error, (windows,), schedule))
        ours.append(spent / (schedule.epochs * np.ceil(len(windows) / batch_size)))
    return min(theirs), min(ours)


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[16, 32, 64, 128, 256])
    parser.add_argument("--tags", type=int, default=8)
    parser.add_argument("--turns", type=int, default=4)
    options = parser.parse_args()
    network = SCINet.initial(STEPS, options.tags, LEVELS, EXPANSION, KERNEL, seed=0)
    windows = np.random.default_rng(0).normal(size=(WINDOWS, STEPS, options.tags)).astype(np.float32)

    print("| Batch | Eager PyTorch, ms | lablag, ms | Ratio |\n|---:|---:|---:|---:|")
    for batch_size in options.batch_sizes:
        check_equal(network, windows[:batch_size])
        theirs, ours = step_times(network, windows, batch_size, options.turns)
        print(f"| {batch_size} | {theirs * 1e3:.1f} | {ours * 1e3:.2f} | {theirs / ours:.1f}x |", flush=True)

    encode = FixedBatchRunner(SCINet.encode, network)
    alone = np.median([seconds(partial(encode, windows[row : row + 1])) for row in range(200)])
    in_bulk = min(seconds(partial(encode, windows)) for _ in range(options.turns)) / len(windows)
    print(f"\nEncoding: {alone * 1e3:.2f} ms for one window alone, {in_bulk * 1e6:.1f} µs each in bulk.")


if __name__ == "__main__":
    main()
