"""The guard runs in its own process, because dropping programs would slow the other tests."""

import subprocess
import sys

import pytest
from helpers import ROOT

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the limit is Linux's")

SCRIPT = """
import sys
from pathlib import Path

import jax
import numpy as np

from faithjax import programs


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
