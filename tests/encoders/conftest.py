import pytest

import transferable


@pytest.fixture(autouse=True)
def short_baseline_training(monkeypatch):
    """Train the baseline of `adapt` for 10 steps, since these tests do not check it."""
    create = transferable.create

    def create_estimator(name, **params):
        return create(name, **({"steps": 10} if name == "source_only" else {}) | params)

    monkeypatch.setattr(transferable, "create", create_estimator)
