"""`explain`, `report` and the exports, as far as they need no browser."""

import csv
import io
import json
import re
import shutil
import subprocess
import threading
import warnings

import numpy as np
import pytest
from helpers import ROOT, write
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
from matplotlib.figure import Figure

import faithjax
from faithjax.analysis.probes.exploring import Exploring
from faithjax.analysis.probes.scores import Scoring
from faithjax.analysis.probes.stress import Stressing
from faithjax.report import exports, page, views
from faithjax.report.cells import Number, Table
from faithjax.report.experiments import Report
from faithjax.report.words import failing_words
from faithjax.runtime.precision import reduced_precision
from faithjax.storage.files import read_json, read_json_lines

pytestmark = pytest.mark.xdist_group("trained")

SOURCE, TARGET = "der Hund sieht ihn .", "the dog sees him ."
ODD = ["=1+1", "$x$", r"a_b&c\d", "<b>|</b>", '"Dvořák",', "[50%]"]


@pytest.fixture
def stored(workdir):
    return workdir / "evaluation/all/test.stress.jsonl"


def test_the_record_is_that_of_stress_and_attribute(trained):
    ((record,),) = trained.explain(SOURCE, methods=["saliency"]).records.values()
    (stressed,) = trained.stress([SOURCE], unseen=False).records
    (scored,) = trained.attribute([SOURCE], methods=["attention", "saliency"])
    assert (record["tokens"], record["scores"]) == (stressed["tokens"], scored["scores"])
    for token, real in zip(record["tokens"], record["scores"]["attention"], strict=True):
        tests = token["tests"]
        assert tests["uniform"]["attention"] == [0.2] * 5
        assert tests["zero_out_max"]["attention"][token["peak"]] == 0
        assert sorted(tests["random_permute"]["attention"]) == pytest.approx(sorted(real), abs=1e-3)


def test_scoring_runs_beside_the_tests_at_the_callers_precision(trained, monkeypatch):
    both, precisions = threading.Barrier(2, timeout=60), []
    for probe in (Scoring, Stressing):

        def run(self, examples, original=probe.run):
            both.wait()
            precisions.append(reduced_precision())
            with faithjax.matmul_precision("float32"):
                return list(original(self, examples))

        monkeypatch.setattr(probe, "run", run)
    with faithjax.matmul_precision("bfloat16"), monkeypatch.context() as patch:
        patch.setattr(Exploring, "_subwords", lambda *_: {})
        trained.explain(SOURCE, TARGET, methods=["saliency"], pointing=False)
    assert precisions == ["bfloat16"] * 2


def test_an_error_in_the_scoring_reaches_the_caller(trained, monkeypatch):
    monkeypatch.setattr(Scoring, "run", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        trained.explain(SOURCE, methods=["saliency"])


def test_the_terminal_marks_each_word_and_obeys_no_text(cli, workdir, monkeypatch, tmp_path):
    flags = [f"--model={workdir}/models/all", f"--other_model={workdir}/models/baseline"]
    flags += [f"--text={SOURCE} \033[2J", f"--translation={TARGET}", "--methods=saliency"]
    status, output, _ = cli("explain", *flags, "--gold_links=1-1", f"--output={tmp_path}/a.svg")
    assert status == 0
    assert "\033" not in output
    assert len(re.findall(r"^[✓✗] +dog +Hund 0\.\d\d", output, re.MULTILINE)) == 2
    assert "no verdict on the translation" in output
    assert b"<svg" in (tmp_path / "a.svg").read_bytes()
    monkeypatch.setenv("FORCE_COLOR", "1")
    colored = cli("explain", *flags)[1]
    assert colored != output
    assert re.sub(r"\033\[[\d;]+m", "", colored).split() == output.split()


def test_mistakes_are_named(refused, workdir, stored, tmp_path):
    model, first = f"--model={workdir}/models/all", read_json_lines(stored)[0]
    for flags, fault in (
        ([model], "give --model and --text"),
        ([model, "--text= "], "nothing to explain"),
        ([model, "--text=a", "--gold_links=0-0"], "give the translation"),
        ([model, "--text=a", "--translation=b", "--gold_links=1-1"], "count from 1"),
        ([model, "--text=a", "--output=a.docx"], ".html, .svg"),
        ([f"--records={stored}", "--line=9999"], "no record of line 9999"),
        ([f"--records={workdir}/results.json"], "line 1: damaged"),
    ):
        assert fault in refused("explain", *flags)
    for change, fault in (
        ({"format_version": 2}, "upgrade"),
        ({"scores": {"attention": [[1]]}}, "line 2: damaged"),
        ({"word_scores": {"attention": [[1]]}}, "line 2: damaged"),
        ({"tokens": first["tokens"][1:]}, "line 2: damaged"),
    ):
        path = write(tmp_path / "records", map(json.dumps, [first, first | change]))
        assert fault in refused("explain", f"--records={path}")
    assert "no results.json" in refused("report", f"--workdir={tmp_path}")
    assert "exists already" in refused("report", f"--workdir={workdir}", f"--export={tmp_path}")
    assert "part of a run" in refused("report", f"--workdir={workdir}", f"--output={stored}")


def test_words_fail_as_often_as_their_tokens(stored):
    records = read_json_lines(stored)
    outcomes = [
        token["tests"]["all"]["passed"]
        for record in records
        for piece, token in zip(record["target"]["pieces"], record["tokens"], strict=True)
        if piece["text"] == "the"
    ]
    (entry,) = (entry for entry in failing_words("all", records) if entry["word"] == "the")
    assert (entry["count"], entry["failed"]) == (len(outcomes), outcomes.count(False))


def test_a_page_that_would_be_large_keeps_the_least_faithful_sentences(stored, monkeypatch):
    monkeypatch.setattr(page, "SENTENCE_BYTES", 20_000)
    records = read_json_lines(stored)
    data = page.pack_sentences({"all": records}, 3)
    assert len(json.dumps(data["sentences"])) < 20_100
    assert 0 < len(data["sentences"]) < data["total"] == len(records)
    shares = sorted(
        np.mean([t["tests"]["all"]["passed"] for t in r["tokens"][:-1]]) for r in records
    )
    kept = sorted(s["outputs"]["all"][1] / s["outputs"]["all"][2] for s in data["sentences"])
    assert kept == pytest.approx(shares[: len(kept)])


def test_a_report_counts_its_figures_and_words_against_its_size(workdir, monkeypatch):
    monkeypatch.setattr(page, "SENTENCE_BYTES", 400_000)
    assert 380_000 < len(Report([workdir]).html().encode()) < 405_000


def test_a_sweep_exports_every_table_and_figure(cli, workdir, tmp_path):
    folders = [shutil.copytree(workdir, tmp_path / name) for name in ("_a$1$", "b")]
    page, folder = tmp_path / "sweep.html", tmp_path / "paper"
    assert cli("report", "--workdir", *folders, f"--output={page}", f"--export={folder}")[0] == 0
    assert "_a$1$/baseline" in page.read_text("utf-8")
    for kind, start in (("svg", b"<?xml"), ("pdf", b"%PDF"), ("png", b"\x89PNG")):
        assert (folder / f"checkpoints.{kind}").read_bytes().startswith(start)
    assert len({len(list(folder.glob(f"*.{kind}"))) for kind in ("csv", "md", "tex")}) == 1
    run = read_json(workdir / "results.json")["runs"]["all"]
    row = list(csv.DictReader((folder / "quality.csv").read_text().splitlines()))[-1]
    assert row["Run"] == "b/all"
    assert [float(row[f"BLEU{end}"]) for end in ("", " low", " high")] == [
        run["bleu"],
        *run["bleu_interval"],
    ]


def test_a_table_shows_rounded_numbers_and_exports_whole_ones():
    rows = [
        ["a", Number(1 / 3, "+.1f", [-0.25, 2 / 3]), Number(0.0, ".3f", least=0.001)],
        ["b", Number(None), Number(2.0, ".2f", deviation=0.125)],
    ]
    table = Table("Title", ["Run", "x", "y"], rows)
    assert [list(map(str, row[1:])) for row in rows] == [
        ["+0.3 [-0.2, +0.7]", "0.001"],
        ["-", "2.00 ± 0.12"],
    ]
    assert exports.to_csv(table).splitlines() == [
        "Run,x,x low,x high,y,y deviation",
        f"a,{1 / 3},-0.25,{2 / 3},0.0,",
        "b,,,,2.0,0.125",
    ]


def test_users_text_stays_text_in_tables(tmp_path):
    share = Number(-1.0, ".1f", [-2.0, 0.0])
    table = Table("50% & $more$", ["Word", "Share"], [[word, share] for word in ODD])
    _, *rows = csv.reader(io.StringIO(exports.to_csv(table)))
    assert rows == [["'" * (word == "=1+1") + word, "-1.0", "-2.0", "0.0"] for word in ODD]
    lines = exports.to_markdown(table).splitlines()[4:]
    cells = [re.split(r"(?<!\\)\|", line)[1].strip() for line in lines]
    assert [re.sub(r"\\(.)", r"\1", cell) for cell in cells] == ODD
    assert r"\<b\>\|\</b\>" in cells
    latex = exports.to_latex(table)
    assert r"a\_b\&c\textbackslash{}d & -1.0" in latex
    assert not re.search(r"(?<!\\)[$%_]|^\[", latex, re.MULTILINE)
    if shutil.which("pdflatex"):
        start = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
        write(tmp_path / "t.tex", [start, latex, r"\end{document}"])
        subprocess.run(["pdflatex", "-halt-on-error", "t"], cwd=tmp_path, check=True, input=b"")


def test_plots_show_the_numbers_and_the_text(trained, workdir):
    (record,) = trained.attribute([" ".join(ODD)], [r"$\frac$ dog"], methods=["saliency"])
    scores, checkpoints, bars = (figure := Figure()).subplots(3)
    faithjax.plot_scores(scores, record, "saliency")
    assert [label.get_text() for label in scores.get_xticklabels()] == [f"{w} ⁇" for w in ODD]
    expected, image = np.array(record["word_scores"]["saliency"]), scores.images[0].get_array()
    image = scores.images[0].to_rgba(image)[..., :3]
    strong = np.abs(expected) > 0.01 * np.abs(expected).max(axis=1, keepdims=True)
    assert ((image[..., 2] > image[..., 0]) == (expected > 0))[strong].all()
    strongest = image[range(2), np.abs(expected).argmax(axis=1)]
    assert all(tuple(np.round(255 * ink)) in (views.BLUE, views.ORANGE) for ink in strongest)

    runs = read_json(workdir / "results.json")["runs"]
    faithjax.plot_checkpoints(checkpoints, runs, "bleu")
    training = runs["all"]["training"]
    assert list(checkpoints.lines[1].get_ydata()) == [e["bleu"] for e in training["checkpoints"]]
    assert checkpoints.collections[1].get_offsets()[0, 0] == training["selected_step"]
    faithjax.plot_faithfulness(bars, runs)
    assert bars.patches[-1].get_height() == 100 * runs["all"]["faithfulness"]["function"]["all"]
    with warnings.catch_warnings(action="error"):
        figure.savefig(io.BytesIO())  # As mathematics, \frac would be an error.


def test_the_example_notebook_runs_and_shows_the_explorer(workdir, monkeypatch, tmp_path):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    notebook = json.loads((ROOT / "docs/explore.ipynb").read_text("utf-8"))
    shell, shown = InteractiveShell(), []
    for cell in (cell for cell in notebook["cells"] if cell["cell_type"] == "code"):
        with capture_output():
            result = shell.run_cell("".join(cell["source"]).replace("../runs/demo", str(workdir)))
        result.raise_error()
        shown += [shell.display_formatter.format(result.result)[0].get("text/html", "")]
    assert sum(html.startswith("<iframe") for html in shown) == 2
