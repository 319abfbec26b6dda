"""The examples in the docs run, and their tables are those of the result files."""

import json
import re
import shlex

import jax
import numpy as np
import pytest
from helpers import ROOT

from benchmarks import (
    alignment_tables,
    eflomal_aer,
    joint_question,
    paper_tables,
    saliency_term_tables,
    seeds,
    side_effects,
)
from benchmarks.speed.tables import tables as speed_tables
from faithjax.config import flatten, load_config
from faithjax.experiment.inputs import load_corpus
from faithjax.experiment.plan import make_plan
from faithjax.files import read_json
from faithjax.report import tables
from faithjax.report.method_tables import method_table

RESULTS = {
    "multi30k": "multi30k.py:de-en",
    "multi30k.transformer": "multi30k.py:de-en,transformer",
    "hansards": "alignment.py:hansards,lstm",
    "multi30k.convs2s": "multi30k.py:de-en,convs2s",
    "multi30k.t5": "multi30k.py:en-de,t5",
    "multi30k.cs-en": "multi30k.py:cs-en",
    "iwslt14": "iwslt14_de_en.py:laptop",
}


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
    if tuple(map(int, jax.__version__.split(".")[:2])) >= (0, 12):
        pytest.importorskip("flax.nnx", exc_type=ImportError)  # Flax 0.12.12's fails on JAX 0.12.2.
    names = execute(examples("docs/python.md")[1])
    assert names["cross_entropy"] < 0.2
    assert names["passed"] > 0.7


def test_a_users_own_model():
    found = execute(*examples("docs/own-model.md"))
    assert found["output"].saliency.shape == (2, 3, 4)
    assert found["result"].tested.sum() == 5


def test_the_text_api(workdir):
    names = execute(examples("docs/python.md")[0].replace("runs/demo", workdir.as_posix()))
    assert names["links"][0]
    assert names["saliency"].shape[1:] == np.shape(names["records"][0]["scores"]["saliency"])
    np.testing.assert_allclose(
        names["saliency"][0], names["records"][0]["scores"]["saliency"], 1e-3, 1e-4
    )


def test_the_tutorial(workdir, cli, tmp_path, monkeypatch):
    """The tests' tiny experiment stands in for that of the first command."""
    (tmp_path / "runs").mkdir()
    (tmp_path / "runs/mine").symlink_to(workdir)
    (tmp_path / "corpus").symlink_to(workdir / "data")
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8").replace("\\\n", "")
    first, *others = map(shlex.split, re.findall(r"^faithjax (.*)", page, re.MULTILINE))
    flags = dict(flag.removeprefix("--").removeprefix("config.").split("=") for flag in first)
    del flags["workdir"]
    config = load_config(flags.pop("config"), flags)
    assert len(make_plan(config, "experiment").runs) == 2
    assert load_corpus(config).splits["train"].source
    for command in others:
        status, _, log = cli(*command)
        assert status == 0, log
    assert read_json(tmp_path / "methods.json")["agreement"]["attention"]["overall"]["share"] > 0
    assert "-" in (tmp_path / "test.links").read_text()


def test_the_config_with_several_runs(tmp_path):
    (tmp_path / "mine.py").write_text(*examples("docs/configs.md"))
    assert len(make_plan(load_config(str(tmp_path / "mine.py")), "experiment").runs) == 4


def test_the_tables_of_results_are_those_of_their_files():
    folder = ROOT / "docs/results"
    runs = (read_json(folder / f"{name}.json")["runs"] for name in RESULTS)
    multi30k, transformer, hansards, convs2s, t5, czech, iwslt = runs
    t5 = {"before": read_json(folder / "multi30k.t5.before.json"), **t5}
    other_list = {
        name: read_json(folder / f"multi30k.other-list.{name}.json") for name in ("baseline", "all")
    }
    page = (ROOT / "docs/results.md").read_text(encoding="utf-8")
    for table in (
        paper_tables.faithfulness_table(multi30k, "de-en"),
        paper_tables.quality_table(multi30k, "de-en"),
        tables.unseen_table(multi30k),
        paper_tables.pos_table(multi30k, "de-en"),
        seeds.bleu_table(read_json(folder / "multi30k.seeds.json")),
        seeds.comparison_table(read_json(folder / "multi30k.seeds.json")),
        joint_question.table(read_json(folder / "multi30k.joint.json")),
        *side_effects.tables(read_json(folder / "multi30k.side-effects.json")),
        paper_tables.faithfulness_table(czech, "cs-en"),
        paper_tables.quality_table(czech, "cs-en"),
        paper_tables.pos_table(czech, "cs-en"),
        paper_tables.faithfulness_table(iwslt, "de-en"),
        paper_tables.quality_table(iwslt, "de-en"),
        paper_tables.pos_table(iwslt, "de-en"),
        tables.faithfulness_table(other_list),
        tables.faithfulness_table(transformer),
        tables.quality_table(transformer),
        tables.unseen_table(transformer),
        tables.alignment_table(hansards),
        tables.quality_table(hansards),
        tables.faithfulness_table(convs2s),
        tables.quality_table(convs2s),
        tables.unseen_table(convs2s),
        tables.faithfulness_table(t5),
        tables.quality_table(t5),
        tables.head_table(t5),
        method_table(read_json(folder / "hansards.methods.json")),
        *alignment_tables.tables(read_json(folder / "alignment.json")),
        eflomal_aer.table(read_json(folder / "eflomal.json")),
        joint_question.table(read_json(folder / "hansards.joint.json")),
        saliency_term_tables.runs_table(read_json(folder / "hansards.saliency-term.json")),
        saliency_term_tables.forms_table(read_json(folder / "guidance-forms.json")),
    ):
        assert table.markdown() in page
    for scores in read_json(folder / "aligner.t5-small.json")["scores"].values():
        rates = [tables.percent(part["aer"]) for pair in scores.values() for part in pair.values()]
        assert "| {} | {} ({}) | {} ({}) |".format(*rates[1:]) in page


def test_the_tables_of_speed_are_those_of_their_file():
    page = (ROOT / "docs/performance.md").read_text(encoding="utf-8")
    races, memory, scaling = speed_tables(read_json(ROOT / "docs/results/speed.json"))
    for table in (races, memory, scaling):
        assert table.markdown() in page


@pytest.mark.parametrize(("name", "config"), RESULTS.items())
def test_the_results_come_from_todays_configs(name, config):
    stored = dict(flatten(read_json(ROOT / f"docs/results/{name}.json")["config"]))
    today = load_config(f"configs/{config}", {k: stored[k] for k in ("data.dir", "data.tfds")})
    del stored["runs"]  # A command may ask for more of them.
    assert stored.items() <= dict(flatten(json.loads(today.to_json()))).items()


@pytest.mark.parametrize(
    ("label", "name"),
    [
        ("LSTM", "multi30k"),
        ("Transformer", "multi30k.transformer"),
        ("ConvS2S", "multi30k.convs2s"),
    ],
)
def test_the_readmes_table_is_that_of_the_result_files(label, name):
    runs = read_json(ROOT / f"docs/results/{name}.json")["runs"]
    for run, row in (("baseline", label), ("all", f"{label} with the faithfulness loss")):
        shares = (runs[run]["faithfulness"][group]["all"] for group in ("content", "function"))
        line = "| {} | {:.1%} | {:.1%} | {:.1f} |".format(row, *shares, runs[run]["bleu"])
        assert line in (ROOT / "README.md").read_text(encoding="utf-8")
