"""What the releases wrote still opens, and what they offered still works and gives the same."""

import csv
import json
import re
import shutil

import numpy as np
import pytest
from released import cases, interface, program
from released.cases import FILES, LATER_FILES

import faithjax
from faithjax.analysis.probes import check
from faithjax.storage.records import read_records
from faithjax.storage.upgrades import upgrade_results

ROUNDING = 2e-4
"""Records round their numbers, and processors differ in the last digits."""

CHANGED_DEFAULTS = {("LSTM", "source_scale"): 2.0}
"""The changelog gives each one's upgrade step, which `program.on_defaults` takes."""

BY_THE_FIXED_RULE = ("align-swapped", "evaluate")
"""These align with a model that has no calibration. The rule for that was corrected in 0.2.0, so
what they give under the key `aligner` has changed. Stored calibrations give what they gave."""


@pytest.fixture(autouse=True)
def _among_the_files(monkeypatch):
    monkeypatch.chdir(FILES)


def read(path):
    if path.suffix == ".json":
        return json.loads(path.read_bytes())
    lines = path.read_text(encoding="utf-8").splitlines()
    if path.suffix == ".csv":
        return [
            {
                key: float(cell) if re.fullmatch(r"\d+\.\d+", cell) else cell
                for key, cell in row.items()
            }
            for row in csv.DictReader(lines)
        ]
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


def without(key, content):
    """The JSON without this key, at any depth."""
    if isinstance(content, dict):
        return {name: without(key, value) for name, value in content.items() if name != key}
    return [without(key, value) for value in content] if isinstance(content, list) else content


def assert_same(released, today, **options):
    found = list(differences(released, json.loads(json.dumps(today)), **options))
    assert not found, "\n".join([f"{len(found)} differences", *found[:20]])


def test_the_comparison_allows_only_rounding_and_added_keys():
    released = {"a": [0.5, {"b": 1}], "c": "text"}
    assert_same(released, {"a": [0.5001, {"b": 1, "new": 2}], "c": "text"})
    for today in ({"a": [0.51, {"b": 1}]}, {"a": [0.5, {}]}, {"a": [0.5]}, {"c": None}):
        assert len(list(differences(released, released | today))) == 1


@pytest.mark.parametrize("name", cases.COMMANDS | cases.LATER_COMMANDS)
def test_a_command_writes_what_it_did(name, cli, tmp_path, monkeypatch):
    """`check` has been fitted anew on more signals, so here it gets the weights that it had."""
    monkeypatch.setattr(
        check, "shipped_weights", lambda _: read(LATER_FILES / "check-weights.json")
    )
    status, _, error = cli(*cases.arguments(name, tmp_path))
    assert status == 0, error
    folder = (FILES if name in cases.COMMANDS else LATER_FILES) / "outputs"
    for file in cases.outputs(name).values():
        released = read(folder / file)
        if name in BY_THE_FIXED_RULE:
            if file.endswith(".txt"):  # It holds nothing but the aligner's links.
                continue
            released = without("aligner", released)
        assert_same(released, read(tmp_path / file), where=file)
    if name.startswith("stress"):  # Records that do not mark the stops get them as they are read.
        released, today = (
            [token["stop"] for record in read_records(path) for token in record["tokens"]]
            for path in (folder / f"{name}.jsonl", tmp_path / f"{name}.jsonl")
        )
        assert released == today


def test_calibrating_gives_what_it_did(cli):
    status, output, _ = cli(*cases.CALIBRATE.split())
    assert status == 0
    assert_same(read(FILES / "calibration.json"), json.loads(output), tolerance=0.01)


def test_a_program_on_text_gives_what_it_did(tmp_path):
    released, today = read(FILES / "on_text.json"), program.on_text(tmp_path)
    by_the_fixed_rule = released.pop("align_lazily")
    assert list(map(bool, today["align_lazily"])) == list(map(bool, by_the_fixed_rule))
    assert_same(released, today)


def test_a_program_on_arrays_gives_what_it_did():
    assert_same(read(FILES / "on_arrays.json"), program.on_arrays())


def test_a_program_on_raw_text_gives_what_it_did():
    assert_same(read(LATER_FILES / "on_raw_text.json"), program.on_raw_text())


def test_the_upgrade_steps_bring_back_the_former_defaults():
    assert_same(read(LATER_FILES / "on_defaults.json"), program.on_defaults(upgraded=True))


@pytest.mark.parametrize("folder", [FILES, LATER_FILES], ids=["aa72d46", "e019c30"])
def test_what_the_docs_showed_remains(folder):
    released, today = read(folder / "interface.json"), interface.describe()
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
                expected = CHANGED_DEFAULTS.get((name, key), old["defaults"][key])
                assert new["defaults"][key] in (expected, None), (name, key)


def test_only_what_the_docs_show_is_held():
    def signature(*names):
        names, defaults = list(names), dict.fromkeys(names[2:], 0)
        return {"positional": names, "keywords": names, "required": names[:2], "defaults": defaults}

    names = {"A.shown": signature("self", "a", "b", "c", "d"), "A.hidden": signature("self", "a")}
    offered = {"commands": {"run": {"--d": [], "--e": []}}, "config": {"x.y": ""}, "names": names}
    held = interface.shown_in(offered, ["a.shown(f(1, 2), [3, 4])", "faithjax run --d=1"])
    assert (held["commands"], held["config"]) == ({"run": {"--d": []}}, {})
    assert list(held["names"]) == ["A.shown"]
    assert held["names"]["A.shown"]["positional"] == ["self", "a", "b"]
    assert held["names"]["A.shown"]["defaults"] == {"b": 0, "d": 0}


def test_a_stored_lstm_keeps_its_embedding_scale():
    assert "source_scale" not in read(FILES / "models/lstm/model.json")["model"]
    scales = [faithjax.load(name).model.source_scale for name in ("models/lstm", "e019c30/raw")]
    assert scales == [0, 2]


def test_a_half_trained_work_folder_resumes_where_it_stopped(cli, tmp_path):
    shutil.unpack_archive(FILES / "half-trained.tar.xz", tmp_path, filter="data")
    work = tmp_path / "run"
    done = [path for name in ("models", "evaluation") for path in (work / name).rglob("*.*")]
    before = [path.read_bytes() for path in done]

    runs = ["baseline", "all", "guarded"]  # The folder takes on a run beside those that it had.
    status, _, error = cli(f"--workdir={work}", *cases.EXPERIMENT, f"--config.runs={runs}")
    assert status == 0, error
    assert f"all: resuming after step {cases.STOPPED_AT} of 12" in error
    assert "another form of its objective" not in error
    assert [path.read_bytes() for path in done] == before
    old, new = (read(folder / "results.json") for folder in (FILES / "finished", work))
    assert_same(old["runs"]["baseline"], new["runs"]["baseline"])
    assert_same(old["runs"]["all"]["training"], new["runs"]["all"]["training"], tolerance=1e-3)
    assert_same(old["config"] | {"runs": runs}, new["config"])
    with (
        np.load(FILES / "models/lstm/params.npz") as expected,
        np.load(work / "models/all/params.npz") as resumed,
    ):
        for name in expected:
            np.testing.assert_allclose(resumed[name], expected[name], atol=1e-4)


def test_a_transformer_ends_guarded_as_it_began_and_keeps_its_average(cli, tmp_path, monkeypatch):
    shutil.unpack_archive(LATER_FILES / "half-trained.tar.xz", tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    work = tmp_path / "run"
    done = [path for name in ("models", "evaluation") for path in (work / name).rglob("*.*")]
    before = [path.read_bytes() for path in done]

    status, _, error = cli("--workdir=run", *cases.TRANSFORMER_EXPERIMENT)
    assert status == 0, error
    assert f"guarded: resuming after step {cases.GUARDED_STOPPED_AT} of 6" in error
    assert "Warning: guarded began with another form of its objective" in error
    assert [path.read_bytes() for path in done] == before
    runs = read(work / "results.json")["runs"]
    assert list(runs) == ["baseline", "all", "guarded", "average"]
    for name, released in read(LATER_FILES / "trainings.json").items():
        today = runs[name]["training"]
        assert_same(released["objective"], today["objective"])
        for old, new in zip(released["checkpoints"], today["checkpoints"], strict=True):
            assert_same(old["train"], new["train"], tolerance=1e-3)
    assert cli("--workdir=run", *cases.TRANSFORMER_EXPERIMENT)[0] == 0


def test_upgraded_results_have_todays_keys_and_lose_none():
    released = read(FILES / "finished/results.json")
    upgraded = upgrade_results(released)
    assert_same(released, upgraded)
    today = read(LATER_FILES / "trainings.json")["guarded"]
    for training in (upgraded["pretraining"], upgraded["runs"]["all"]["training"]):
        assert training.keys() == today.keys()
        assert training["objective"].keys() == today["objective"].keys()
    assert upgraded["runs"]["all"]["more_tests"] == {}
    assert upgrade_results(upgraded) == upgraded


def test_results_and_records_still_make_pages(cli, tmp_path):
    work = shutil.copytree(FILES / "finished", tmp_path / "run")
    shutil.unpack_archive(work / "evaluation.tar.xz", work, filter="data")
    status, _, error = cli("report", f"--workdir={work}", f"--export={tmp_path / 'tables'}")
    assert status == 0, error
    bleu = read(work / "results.json")["runs"]["all"]["bleu"]
    assert f"{bleu:.2f}" in (work / "report.html").read_text(encoding="utf-8")
    for path in (*FILES.glob("outputs/*.jsonl"), *LATER_FILES.glob("outputs/*.jsonl")):
        status, output, error = cli("explain", f"--records={path}", f"--output={work}/page.html")
        assert status == 0, error
        assert read(path)[0]["target"]["words"][0]["text"] in output
    assert "iframe" in faithjax.Explanation(read(FILES / "on_text.json")["explain"])._repr_html_()
