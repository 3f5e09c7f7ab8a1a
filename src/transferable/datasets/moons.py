"""Two interleaved half circles, and a second sample of them rotated about their centre."""

import numpy as np
from sklearn.datasets import make_moons

from transferable.datasets.catalogue import MoonsSettings
from transferable.domains import Domain

CENTRE = np.array([0.5, 0.25])
CLASSES = ("upper", "lower")


def generate_moons(settings: MoonsSettings) -> dict[str, Domain]:
    rng = np.random.RandomState(settings.seed)
    domains = {}
    for name, degrees in {"source": 0.0, "target": settings.rotation}.items():
        points, labels = make_moons(settings.rows, noise=settings.noise, random_state=rng)
        cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
        rotated = (points - CENTRE) @ np.array([[cos, sin], [-sin, cos]]) + CENTRE
        domains[name] = Domain(
            ids=[str(row) for row in range(settings.rows)],
            labels=[CLASSES[index] for index in labels],
            table=rotated.astype(np.float32),
        )
    return domains
