"""The guard runs in its own process, because dropping programs would slow the other tests."""

import subprocess
import sys
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from helpers import ROOT
from released.cases import FILES

import faithjax
from faithjax.analysis import batches
from faithjax.experiment.evaluation import evaluate_on
from faithjax.options import StressSettings
from faithjax.runtime import programs

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the limit is Linux's")

SCRIPT = """
import sys
from pathlib import Path

import jax
import numpy as np

from faithjax.runtime import programs


def mappings():
    return len(Path("/proc/self/maps").read_bytes().splitlines())


work = jax.jit(lambda x: jax.nn.softmax(x @ x.T).cumsum(axis=0))
work(np.ones((1, 2))).block_until_ready()
start, peak, guard = mappings(), 0, programs.Programs()
programs._LIMIT = Path(sys.argv[1])
programs._LIMIT.write_text(str(round((start + int(sys.argv[2])) / programs._USABLE_SHARE)))
for rows in range(2, 30):
    guard.make_room_for(rows)
    np.testing.assert_allclose(work(np.ones((rows, 2)))[-1], 1, 1e-5)
    peak = max(peak, mappings())
print(peak - start)
"""


def test_mappings_stop_growing_near_the_limit(tmp_path):
    def growth(room):
        command = [sys.executable, "-c", SCRIPT, tmp_path / "limit", str(room)]
        found = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
        assert found.returncode == 0, found.stderr
        return int(found.stdout)

    unlimited = growth(10**6)
    assert growth(unlimited // 5) < unlimited / 2


def test_the_quick_level_changes_no_score_and_gives_way_to_the_users(monkeypatch):
    def scores():
        (record,) = faithjax.load(FILES / "models/lstm").attribute(["der Hund"], ["the dog"])
        return record["scores"]["saliency"]

    assert not programs.compiler_options()  # The tests have chosen a level.
    expected = scores()
    jax.config.update("jax_disable_most_optimizations", False)
    try:
        monkeypatch.setattr(programs, "cpu_threads", lambda: 2)
        assert len(programs.compiler_options()) == 4
        np.testing.assert_allclose(scores(), expected, rtol=1e-3, atol=1e-5)
        assert dict(programs.compiler_options(optimized=False))[programs._LEVEL] == 0
        monkeypatch.setattr(programs, "_UNOPTIMIZED", (("xla_cpu_dropped_long_ago", 1),))
        assert programs.compiler_options(optimized=False) == programs.compiler_options()
        monkeypatch.setattr(programs, "_ON_ONE_CORE", (("xla_cpu_dropped_long_ago", 1),))
        assert len(programs.compiler_options()) == 2
        monkeypatch.setenv("XLA_FLAGS", "--xla_backend_optimization_level=3")
        assert not programs.compiler_options()
    finally:
        jax.config.update("jax_disable_most_optimizations", True)


def test_only_a_light_jobs_first_sentences_run_unoptimised_and_they_get_the_same(monkeypatch):
    def options(*, optimized):
        levels.append(int(optimized))
        return ((programs._LEVEL, 1),) if optimized else programs._if_known(programs._UNOPTIMIZED)

    levels, model = [], faithjax.load(FILES / "models/lstm")
    monkeypatch.setattr(batches, "compiler_options", options)
    monkeypatch.setattr(batches, "_FEW_TOKENS", 5)
    assert len({model.translate(["der Hund"])[0] for _ in range(3)}) == 1
    assert levels[:3] == [0, 0, 1]
    model.attribute(["der Hund"], ["the dog"], methods=["attention"])
    model.attribute(["der Hund"], ["the dog"], methods=["saliency"])
    monkeypatch.setattr(batches, "_FEW_PASSES", 5)
    model.attribute(["der Hund"], ["the dog"], methods=["shifted_attention"])
    assert levels[3:] == [0, 1, 1]


def test_a_further_test_set_starts_afresh_as_a_resumed_run_would(tmp_path):
    model = faithjax.load(FILES / "models/lstm")
    model.translate(["der Hund"])
    before = model._translator.tokens.copy()
    split = SimpleNamespace(source=["der Hund"], target=["the dog"])
    assert evaluate_on(model._translator, "more", split, StressSettings(k=1), tmp_path)
    assert model._translator.tokens == before
