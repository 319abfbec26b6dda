"""The examples in the docs run."""

import re

import numpy as np
import pytest
from helpers import ROOT

from faithjax.config import load_config
from faithjax.experiment.plan import make_plan


def examples(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)


def execute(code):
    names = {"__name__": "example"}
    exec(code, names)
    return names


def test_the_readmes_jitted_step():
    (code,) = examples("README.md")
    names = execute(code)
    assert names["output"].saliency.shape == (2, 4, 4)
    assert names["output"].saliency.any()
    assert np.isfinite(names["output"].loss)
    assert names["gradients"]["source_embedding"]["table"].any()


def test_the_penalty_in_an_nnx_loop():
    names = execute(examples("docs/python.md")[1])
    assert names["cross_entropy"] < 0.2
    assert names["passed"] > 0.7


@pytest.mark.xdist_group("trained")
def test_the_text_api(workdir):
    names = execute(examples("docs/python.md")[0].replace("runs/demo", workdir.as_posix()))
    assert names["links"][0]
    assert names["saliency"].shape[1:] == np.shape(names["records"][0]["scores"]["saliency"])
    np.testing.assert_allclose(
        names["saliency"][0], names["records"][0]["scores"]["saliency"], 1e-3, 1e-4
    )


def test_the_config_with_several_runs(tmp_path):
    (tmp_path / "mine.py").write_text(*examples("docs/configs.md"))
    assert len(make_plan(load_config(str(tmp_path / "mine.py")), "experiment").runs) == 4
