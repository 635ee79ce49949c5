"""A training step of VSL-STGCN beside eager PyTorch; its three stages at the paper's size; and one explanation."""

import time

import numpy as np
import torch
from torch.nn import functional

import lablag
from benchmarks.arguments import command_line
from benchmarks.timing import best_of
from lablag.models import VSLSTGCN
from lablag.models.graph.network import GraphNetwork, squared_error
from lablag.models.inference import named_weights, with_weights
from lablag.models.training import Schedule, train
from lablag.plants import simulate_column
from lablag.selection import ShapPruner

TAGS, STEPS, ROWS = 26, 16, 2048
PAPER = {"graph_embedding": 16, "node_embedding": 8, "heads": 8, "channels": 3, "kernel": 4, "blocks": 2}
DEFAULT = PAPER | {"graph_embedding": 10, "node_embedding": 6, "heads": 4, "kernel": 3}


def in_torch(w: dict[str, torch.Tensor], windows: torch.Tensor) -> torch.Tensor:
    """The same network as it is usually written, on (samples, channels, tags, steps)."""

    def convolve(x: torch.Tensor, kernel: torch.Tensor, bias: torch.Tensor | None = None) -> torch.Tensor:
        padded = functional.pad(x, (len(kernel) - 1, 0, 0, 0), mode="replicate") if len(kernel) > 1 else x
        return functional.conv2d(padded, kernel.flip(0).permute(2, 1, 0)[:, :, None], bias)

    adjacency, series = (w["receivers"] @ w["sources"].T).relu().softmax(1), windows.transpose(1, 2)
    x = series[:, None] * w["gains"][0].T[..., None] + w["gains"][1].T[..., None]
    receiver, source = torch.einsum(
        "rhe,sne->rshn", w["attention.scores"], (series @ w["summary"].T + w["identity"].T).tanh()
    )
    weights = (
        (functional.leaky_relu(receiver[..., None] + source[..., None, :], 0.2) + adjacency.log()).softmax(3).mean(1)
    )
    x = x + convolve(weights[:, None] @ x, w["attention.values"]).tanh()
    for block in ("blocks.0.", "blocks.1."):
        signal, gate = convolve(x, torch.cat(tuple(w[block + "temporal"]), 2), w[block + "bias"].flatten()).chunk(2, 1)
        x = (x + signal) * gate.sigmoid()
        x = functional.avg_pool2d(x + convolve(adjacency @ x, w[block + "spatial"]).relu(), (1, 2))
    return x.transpose(1, 2).flatten(1) @ w["output"].flatten() + w["offset"]


def step_times(shape: dict[str, int], batch: int) -> tuple[float, float]:
    random, network = np.random.default_rng(0), GraphNetwork.initial(STEPS, TAGS, **shape, seed=0)
    x, y = random.normal(size=(ROWS, STEPS, TAGS)).astype("f"), random.normal(size=ROWS).astype("f")
    weights = named_weights(network)
    weights["output"] = random.normal(0, 0.1, weights["output"].shape).astype("f")
    network = with_weights(network, weights)
    own = {name: torch.tensor(array, requires_grad=True) for name, array in weights.items() if name != "kept"}
    np.testing.assert_allclose(in_torch(own, torch.tensor(x[:8])).detach(), network(x[:8]), atol=1e-4)
    optimiser = torch.optim.Adam(own.values(), 0.001)

    def torch_epoch() -> None:
        for rows in torch.randperm(ROWS).split(batch):
            optimiser.zero_grad()
            functional.mse_loss(in_torch(own, torch.from_numpy(x)[rows]), torch.from_numpy(y)[rows]).backward()
            optimiser.step()

    def own_epoch() -> None:
        train(network, squared_error, (x, y), Schedule(1, batch, 0.001, validation_share=0))

    return best_of(own_epoch) * batch / ROWS, best_of(torch_epoch) * batch / ROWS


def main() -> None:
    for title, shape, batch in (("Default", DEFAULT, 32), ("Table 2", PAPER, 256)):
        own, peer = step_times(shape, batch)
        print(
            f"{title}, batch {batch}: {1e3 * own:.2f} ms a step; PyTorch {1e3 * peer:.2f} ms; {peer / own:.1f}x",
            flush=True,
        )
    random = np.random.default_rng(0)
    x = random.normal(size=(3000, STEPS, TAGS)).cumsum(axis=1) / 3
    y = (
        np.tanh(x[:, -3, :12]) @ np.linspace(1, 0.2, 12)
        + x[:, -1, 0] * x[:, -2, 1] / 2
        + 0.2 * random.normal(size=3000)
    )
    for preset in ("paper-hlt", "default"):
        start, pruner = time.perf_counter(), ShapPruner(VSLSTGCN(preset)).fit(x, y)
        print(
            f"Three stages, {preset}: {time.perf_counter() - start:.0f} s;",
            [len(one["tags"]) for one in pruner.stages_],
            flush=True,
        )
    plant = simulate_column(150)
    wide = plant.process.assign(**{f"extra {number}": random.normal(size=len(plant.process)) for number in range(26)})
    for process in (plant.process, wide):
        sensor = lablag.SoftSensor("C4", "2h", folds=1).fit(process.iloc[:-288], plant.lab)
        replayed = best_of(lambda sensor=sensor, day=process.iloc[-288:]: sensor.explain(day, plant.lab), 3)
        sensor.update(process.iloc[-288:], plant.lab)
        print(f"{process.shape[1]} tags explained: {best_of(sensor.explain):.3f} s; with a new day {replayed:.3f} s")


if __name__ == "__main__":
    command_line(__doc__).parse_args()
    main()
