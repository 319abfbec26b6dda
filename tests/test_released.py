"""What release 0.1.0 wrote still opens, and what it offered still works and gives the same."""

import json
import shutil

import numpy as np
import pytest
from released import cases, interface, program
from released.cases import FILES

import faithjax

ROUNDING = 2e-4
"""Records round their numbers, and processors differ in the last digits."""


@pytest.fixture(autouse=True)
def _among_the_files(monkeypatch):
    monkeypatch.chdir(FILES)


def read(path):
    if path.suffix == ".json":
        return json.loads(path.read_bytes())
    lines = path.read_text(encoding="utf-8").splitlines()
    return list(map(json.loads, lines)) if path.suffix == ".jsonl" else lines


def differences(released, today, where="", tolerance=ROUNDING):
    """Today may have more keys, and its numbers may be rounded otherwise."""
    if isinstance(released, dict) and isinstance(today, dict):
        for key, value in released.items():
            yield from differences(value, today.get(key, "missing"), f"{where}.{key}", tolerance)
    elif isinstance(released, list) and isinstance(today, list) and len(released) == len(today):
        for index, pair in enumerate(zip(released, today, strict=True)):
            yield from differences(*pair, f"{where}[{index}]", tolerance)
    elif isinstance(released, float) and isinstance(today, int | float):
        has_three_decimals = ".tests." in where and ".attention" in where
        last_digit = 1.1e-3 if has_three_decimals else tolerance
        if today != pytest.approx(released, rel=10 * tolerance, abs=last_digit):
            yield f"{where} was {released} and is {today}"
    elif where.endswith("bleu_signature") and released and today:
        yield from differences(*(text.partition("|version")[0] for text in (released, today)))
    elif released != today:
        yield f"{where} was {released!r:.200} and is {today!r:.200}"


def assert_same(released, today, **options):
    found = list(differences(released, json.loads(json.dumps(today)), **options))
    assert not found, "\n".join([f"{len(found)} differences", *found[:20]])


def test_the_comparison_allows_only_rounding_and_added_keys():
    released = {"a": [0.5, {"b": 1}], "c": "text"}
    assert_same(released, {"a": [0.5001, {"b": 1, "new": 2}], "c": "text"})
    for today in ({"a": [0.51, {"b": 1}]}, {"a": [0.5, {}]}, {"a": [0.5]}, {"c": None}):
        assert len(list(differences(released, released | today))) == 1


@pytest.mark.parametrize("name", cases.COMMANDS)
def test_a_command_writes_what_it_did(name, cli, tmp_path):
    status, _, error = cli(*cases.arguments(name, tmp_path))
    assert status == 0, error
    for file in cases.outputs(name).values():
        assert_same(read(FILES / "outputs" / file), read(tmp_path / file), where=file)


def test_calibrating_gives_what_it_did(cli):
    status, output, _ = cli(*cases.CALIBRATE.split())
    assert status == 0
    assert_same(read(FILES / "calibration.json"), json.loads(output), tolerance=0.01)


def test_a_program_on_text_gives_what_it_did(tmp_path):
    assert_same(read(FILES / "on_text.json"), program.on_text(tmp_path))


def test_a_program_on_arrays_gives_what_it_did():
    assert_same(read(FILES / "on_arrays.json"), program.on_arrays())


def test_the_program_uses_every_released_name():
    source = (FILES.parent / "program.py").read_text(encoding="utf-8")
    names = [name for name in read(FILES / "interface.json")["names"] if "." not in name]
    assert [name for name in names if f"faithjax.{name}" not in source] == []


def test_commands_flags_config_keys_and_signatures_remain():
    released, today = read(FILES / "interface.json"), interface.describe()
    for command, flags in released["commands"].items():
        for flag, choices in flags.items():
            now = today["commands"][command][flag]
            assert not now or {*choices} <= {*now}, (command, flag)
    assert released["config"].keys() <= today["config"].keys()
    for name, old in released["names"].items():
        new = today["names"][name]
        if old:
            assert new["positional"][: len(old["positional"])] == old["positional"], name
            assert {*old["keywords"]} <= {*new["keywords"]}, name
            assert {*new["required"]} <= {*old["required"]}, name
            for key in old["defaults"].keys() & new["defaults"].keys():
                assert new["defaults"][key] in (old["defaults"][key], None), (name, key)


def test_a_half_trained_work_folder_resumes_where_it_stopped(cli, tmp_path):
    shutil.unpack_archive(FILES / "half-trained.tar.xz", tmp_path, filter="data")
    work = tmp_path / "run"
    done = [path for name in ("models", "evaluation") for path in (work / name).rglob("*.*")]
    before = [path.read_bytes() for path in done]

    status, _, error = cli(f"--workdir={work}", *cases.EXPERIMENT)
    assert status == 0, error
    assert f"all: resuming after step {cases.STOPPED_AT} of 12" in error
    assert [path.read_bytes() for path in done] == before
    old, new = (read(folder / "results.json") for folder in (FILES / "finished", work))
    assert_same(old["runs"]["baseline"], new["runs"]["baseline"])
    assert_same(old["runs"]["all"]["training"], new["runs"]["all"]["training"], tolerance=1e-3)
    # The demo has gained a run, which the folder takes on beside those that it had.
    assert_same(old["config"] | {"runs": ["baseline", "all", "guarded"]}, new["config"])
    with (
        np.load(FILES / "models/lstm/params.npz") as expected,
        np.load(work / "models/all/params.npz") as resumed,
    ):
        for name in expected:
            np.testing.assert_allclose(resumed[name], expected[name], atol=1e-4)


def test_results_and_records_still_make_pages(cli, tmp_path):
    work = shutil.copytree(FILES / "finished", tmp_path / "run")
    shutil.unpack_archive(work / "evaluation.tar.xz", work, filter="data")
    status, _, error = cli("report", f"--workdir={work}", f"--export={tmp_path / 'tables'}")
    assert status == 0, error
    bleu = read(work / "results.json")["runs"]["all"]["bleu"]
    assert f"{bleu:.2f}" in (work / "report.html").read_text(encoding="utf-8")
    for path in (FILES / "outputs").glob("*.jsonl"):
        status, output, error = cli("explain", f"--records={path}", f"--output={work}/page.html")
        assert status == 0, error
        assert read(path)[0]["target"]["words"][0]["text"] in output
    assert "iframe" in faithjax.Explanation(read(FILES / "on_text.json")["explain"])._repr_html_()
