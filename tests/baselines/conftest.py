import pytest

import a3c


@pytest.fixture
def job(tmp_path_factory):
    """Train here, with the settings' own `steps`, and without playing the result."""

    def run(config=None, **given):
        out = tmp_path_factory.mktemp("job") / "run"
        defaults = {"out": out, "workers": 0, "evaluation": {"episodes": 0}}
        return a3c.train(config, **(defaults | given))

    return run
