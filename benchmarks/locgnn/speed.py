"""A training step of LOCGNN beside eager PyTorch on the same network; and `fit` and `optimize` as whole commands."""

import tempfile

import numpy as np
import torch

from benchmarks.arguments import command_line
from benchmarks.locgnn.paper import record
from benchmarks.timing import best_of, caches_in, run_python
from lablag.flowsheet.wiring import wire
from lablag.models.inference import named_weights, with_weights
from lablag.models.locgnn.network import BlockNetwork, summed_loss
from lablag.models.training import Schedule, train

HIDDEN, ROWS = 16, 2048


class InTorch(torch.nn.Module):
    """With PyTorch's fused LSTM for each block, and the same weights."""

    def __init__(self, wiring, weights) -> None:
        super().__init__()
        self.blocks, self.cells, self.dense = wiring.blocks, torch.nn.ModuleList(), torch.nn.ModuleList()
        for at, block in enumerate(wiring.blocks):
            admit, keep, show, candidate = torch.tensor(weights[f"gates.{at}"]).chunk(4)
            gates, own = torch.cat([2 * admit, 2 * keep, candidate, 2 * show]), list(block.duties)
            cell = torch.nn.LSTM(gates.shape[1] - 1 - HIDDEN, HIDDEN, batch_first=True)
            parts = gates[:, 1:-HIDDEN], gates[:, -HIDDEN:], gates[:, 0], 0 * gates[:, 0]
            cell.load_state_dict(dict(zip(cell.state_dict(), parts, strict=True)))
            dense = torch.nn.Linear(HIDDEN, len(own))
            dense.load_state_dict({"weight": torch.tensor(weights["dense"][own]), "bias": torch.zeros(len(own))})
            self.cells.append(cell)
            self.dense.append(dense)

    def forward(self, windows, start):
        series = torch.cat([windows, torch.cat([windows[:, :1], windows[:, :-1]], 1)], 2)
        duties = list(start.split(1, 2))
        for block, cell, dense in zip(self.blocks, self.cells, self.dense, strict=True):
            inputs = torch.cat([series[..., list(block.inputs)], *(duties[duty] for duty in block.upstream)], 2)
            for duty, correction in zip(block.duties, dense(cell(inputs)[0]).split(1, 2), strict=True):
                duties[duty] = duties[duty] + correction
        return torch.cat(duties, 2)[:, -1]


def step_times(batch: int) -> tuple[float, float]:
    sheet, random = record("vcm", 0)[0], np.random.default_rng(0)
    wiring = wire(sheet, sheet.inputs)
    weights = named_weights(BlockNetwork.initial(wiring, HIDDEN, 0))
    weights["dense"] = random.normal(0, 0.3, weights["dense"].shape).astype("f")
    network, peer = with_weights(BlockNetwork.initial(wiring, HIDDEN, 0), weights), InTorch(wiring, weights)
    x, start, y = (random.normal(size=(ROWS, *shape)).astype("f") for shape in ((7, 22), (7, 9), (9,)))
    ones, tensors = np.ones_like(y), [torch.from_numpy(array) for array in (x, start, y)]
    np.testing.assert_allclose(peer(*tensors[:2]).detach(), network(x, start, ones), atol=1e-4)
    optimiser = torch.optim.Adam(peer.parameters(), 0.001, weight_decay=1e-3, fused=True)

    def torch_epoch() -> None:
        for rows in torch.randperm(ROWS).split(batch):
            optimiser.zero_grad()
            ((peer(tensors[0][rows], tensors[1][rows]) - tensors[2][rows]) ** 2).sum(1).mean().backward()
            optimiser.step()

    def own_epoch() -> None:
        rows = x, start, ones, y, ones > 0, np.full(ROWS, 1e-3)
        train(network, summed_loss, rows, Schedule(1, batch, 0.001, validation_share=0))

    peers = []
    for threads in (1, 2):
        torch.set_num_threads(threads)
        peers.append(best_of(torch_epoch))
    return best_of(own_epoch) * batch / ROWS, min(peers) * batch / ROWS


def main() -> None:
    for batch in (32, 128):
        own, peer = step_times(batch)
        print(f"Batch {batch}: {1e3 * own:.2f} ms a step; PyTorch {1e3 * peer:.2f} ms; {peer / own:.1f}x", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        run_python("-m", "lablag", "simulate", "vcm", "-o", folder)
        for command in ("fit process.csv --flowsheet flowsheet.toml -o p.lablag", "optimize p.lablag process.csv"):
            for state in ("cold", "warm"):
                name, *words = command.split()
                cost = run_python("-m", "lablag", name, *words, folder=folder, variables=caches_in(f"{folder}/{name}"))
                print(f"{name} {state}: {cost.seconds:.1f} s", flush=True)


if __name__ == "__main__":
    command_line(__doc__).parse_args()
    main()
