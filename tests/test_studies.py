"""The scripts behind the tables of docs/results.md, on the tests' tiny experiment."""

import pytest
from helpers import lines_of

from benchmarks import experiments, seeds
from faithjax.files import read_json, write_json

pytestmark = pytest.mark.xdist_group("trained")


def test_the_seed_study_finds_the_experiments_bleu_and_resumes(workdir, tmp_path, monkeypatch):
    output = tmp_path / "seeds.json"
    monkeypatch.setattr("sys.argv", ["seeds", str(workdir), str(output)])
    monkeypatch.setattr(experiments, "reuse_freed_memory", lambda: None)
    monkeypatch.setattr(seeds, "SEARCHES", {"greedy": 1, "beam": 1})
    seeds.main()
    whole, runs = read_json(output), read_json(workdir / "results.json")["runs"]
    for name, run in runs.items():
        assert whole["runs"][f"{name}, seed 0"]["greedy"]["bleu"] == pytest.approx(run["bleu"])
    assert whole["runs"]["baseline, seed 0"]["greedy"]["p"] is None
    assert 0 < whole["runs"]["all, seed 0"]["greedy"]["p"] <= 1
    assert whole["comparison"]["sentences"] == len(lines_of(workdir / "data/test.de"))

    kept = whole["runs"]["baseline, seed 0"] | {"valid": -1.0}
    write_json(output, {"runs": {"baseline, seed 0": kept}})
    seeds.main()
    assert read_json(output)["runs"] == {
        "baseline, seed 0": kept,
        "all, seed 0": whole["runs"]["all, seed 0"],
    }

    write_json(output, {"runs": {"all, seed 0": kept}})
    with pytest.raises(SystemExit, match="other experiments"):
        seeds.main()
