"""Fits a signed distance field to a knot's surface points, with an eikonal loss, and renders it.

    python examples/signed_distance.py knot.png

The points say only where the surface is and which way it faces. That the field is a distance
everywhere else comes from asking its gradient to have length 1, which takes second derivatives.
"""

import argparse
import time

import numpy as np
from numpy.typing import NDArray

import treadle
import treadle.array as xp
from treadle import fields
from treadle.array import Array

Floats = NDArray[np.floating]

THICKNESS = 0.06
BATCH = 2048
GRID = {"otype": "HashGrid", "n_levels": 5, "base_resolution": 6, "per_level_scale": 1.5}
NETWORK = {"n_neurons": 64, "n_hidden_layers": 2, "activation": "Softplus"}
ENCODING = {
    "otype": "Composite",
    "nested": [
        {"n_dims_to_encode": 3, "dims_to_encode_begin": 0} | part
        for part in (GRID, {"otype": "Identity", "scale": 2, "offset": -1})
    ],
}


def unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True))


def trefoil(t: Floats) -> Floats:
    curve = [np.sin(t) + 2 * np.sin(2 * t), np.cos(t) - 2 * np.cos(2 * t) + 0.4, -np.sin(3 * t)]
    return np.asarray(0.5 + 0.125 * np.stack(curve, -1))


def surface_points(rng: np.random.Generator, count: int) -> tuple[Floats, Floats]:
    """Points on a tube around the knot, and the normals there."""
    t = rng.uniform(0, 2 * np.pi, count)
    tangents = unit(trefoil(t + 1e-4) - trefoil(t - 1e-4))
    normals = unit(np.cross(tangents, rng.normal(size=(count, 3))))
    return trefoil(t) + THICKNESS * normals, normals


def fit(steps: int) -> fields.NetworkWithInputEncoding:
    model = fields.NetworkWithInputEncoding(3, 1, ENCODING, NETWORK)
    schedule = treadle.optim.cosine_decay(steps, 0.02)
    optimizer = treadle.optim.Adam(model.parameters(), 5e-3, eps=1e-12, schedule=schedule)

    @treadle.compile
    def step(points: Array, normals: Array) -> Array:
        """The first points are on the surface, and the rest anywhere."""
        points = treadle.nn.Parameter(points)
        distances = model(points)[:, 0]
        slopes = treadle.gradients(xp.sum(distances), points, create_graph=True)
        excess = xp.linalg.vector_norm(slopes, axis=1) - 1
        # Slopes that are too low cost little, or else ridges could never flatten out and go.
        eikonal = xp.mean(xp.where(excess > 0, excess, 0.1 * excess) ** 2)
        on_surface = xp.mean(xp.abs(distances[:BATCH]))
        facing = xp.mean((slopes[:BATCH] - normals) ** 2)
        # Of the fields with such slopes, the distance is the largest.
        height = xp.mean(distances[BATCH:])
        optimizer.zero_grad()
        (5 * on_surface + facing + 10 * eikonal - height).backward()
        optimizer.step()
        return eikonal.detach()

    rng = np.random.default_rng(0)
    for number in range(1, steps + 1):
        points, normals = surface_points(rng, BATCH)
        points = np.concatenate([points, rng.random((BATCH, 3))])
        eikonal = step(*(xp.asarray(x, dtype=xp.float32) for x in (points, normals)))
        if number % 100 == 0:
            print(f"step {number}: eikonal loss {float(eikonal):.4f}")
    return model


def distances_at(model: fields.NetworkWithInputEncoding, points: Floats) -> Floats:
    with treadle.no_grad():
        return np.asarray(model(points))[..., 0]


def render(model: fields.NetworkWithInputEncoding, size: int) -> Floats:
    """On the left, rays that each advance by the distance. On the right, a slice of the field."""
    across = (np.arange(size) + 0.5) / size
    points = np.stack([*np.meshgrid(across, 1 - across), np.ones((size, size))], -1)
    level = distances_at(model, points * [1, 1, 0.5])[..., None]
    sides = np.where(level < 0, [0.9, 0.5, 0.2], [0.5, 0.7, 0.9])
    bands = sides * (0.85 + 0.15 * np.cos(200 * level)) * (1 - np.exp(-200 * np.abs(level)))

    for _ in range(64):
        points[..., 2] = np.clip(points[..., 2] - 0.9 * distances_at(model, points), 0, 1)
    # Differences over about a cell, since the gradient itself would show the grid's facets.
    offsets = 0.015 * np.eye(3)
    around = points[..., None, :]
    slopes = distances_at(model, around + offsets) - distances_at(model, around - offsets)
    light = np.maximum(unit(slopes) @ unit(np.array([-0.4, 0.6, 0.7])), 0)[..., None]
    shaded = (0.25 + 0.75 * light) * np.array([0.9, 0.5, 0.2]) + 0.5 * light**40
    return np.concatenate([np.where(points[..., 2:] > 0, shaded, 1), bands], 1)


def main() -> None:
    parser = argparse.ArgumentParser(description="Fits a signed distance field, and renders it.")
    parser.add_argument("picture", help="the PNG file to write")
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--size", type=int, default=360)
    arguments = parser.parse_args()
    start = time.perf_counter()
    model = fit(arguments.steps)
    seconds = time.perf_counter() - start

    points = np.random.default_rng(1).random((2000, 3))
    curve = trefoil(np.linspace(0, 2 * np.pi, 2000))
    exact = np.linalg.norm(points[:, None] - curve, axis=-1).min(1) - THICKNESS
    error = np.abs(distances_at(model, points) - exact).mean()
    print(f"mean error of the distance: {error:.4f}, in a cube of side 1, after {seconds:.0f} s")
    fields.write_png(arguments.picture, render(model, arguments.size))


if __name__ == "__main__":
    try:
        main()
    except treadle.Error as error:
        raise SystemExit(str(error)) from None
