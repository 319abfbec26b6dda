"""The examples in the docs run, and their tables are those of the result files."""

import dataclasses
import json
import re
import shlex

import jax
import numpy as np
import pytest
from helpers import ROOT

from benchmarks import doc_tables
from faithjax import OBJECTIVES
from faithjax.config import default_config, flatten, load_config
from faithjax.experiment.inputs import load_corpus
from faithjax.experiment.plan import make_plan
from faithjax.storage.files import read_json
from faithjax.storage.upgrades import upgrade_config, upgrade_results

OLD_TEXT = {"text.splitter": "moses", "model.source_scale": "0"}
EXPERIMENTS = {
    "multi30k": ("multi30k.py:de-en", OLD_TEXT),
    "multi30k.cs-en": ("multi30k.py:cs-en", OLD_TEXT),
    "multi30k.guarded": ("multi30k.py:de-en", {}),
    "multi30k.pointer": ("multi30k.py:de-en,pointer", {"align.calibrate": "false"}),
    "multi30k.transformer": ("multi30k.py:de-en,transformer", {}),
    "multi30k.transformer-pointer": (
        "multi30k.py:de-en,transformer-pointer",
        {"align.calibrate": "false"},
    ),
    "multi30k.pointer-terms": (
        "multi30k.py:de-en,pointer-terms",
        {"align.calibrate": "false", "init": "runs/seed2/models/cross_entropy.pointer"},
    ),
    "iwslt14.pointer": (
        "iwslt14_de_en.py:pointer",
        {"train.epochs": "2.5", "train.checkpoints": "1", "stress.valid_sentences": "100"}
        | {"finetune.epochs": "0.5", "finetune.checkpoints": "1", "stress.test_sentences": "500"},
    ),
    "multi30k.t5": ("multi30k.py:en-de,t5", {}),
    "iwslt14": ("iwslt14_de_en.py:laptop", {}),
}
"""By result file, less any `.seedN`: its config, and the flags that its command in the docs has."""

STORED = {
    path.stem: read_json(path)
    for path in doc_tables.RESULTS.iterdir()
    if b'"config"' in path.read_bytes()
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
    found = execute(examples("docs/own-model.md")[0])  # test_wrap.py runs the rest.
    assert found["output"].saliency.shape == (2, 3, 4)
    assert found["result"].tested.sum() == 5


def test_the_text_api(workdir):
    names = execute(
        examples("docs/python.md")[0].replace("runs/demo/models/guarded", f"{workdir}/models/all")
    )
    assert names["links"][0]
    assert names["saliency"].shape[1:] == np.shape(names["records"][0]["scores"]["saliency"])
    np.testing.assert_allclose(
        names["saliency"][0], names["records"][0]["scores"]["saliency"], 1e-3, 1e-4
    )


def test_the_tutorial(workdir, cli, tmp_path, monkeypatch):
    """The tests' tiny experiment stands in for that of the first command, and its `all` too."""
    (tmp_path / "runs").mkdir()
    (tmp_path / "runs/mine").symlink_to(workdir)
    (tmp_path / "corpus").symlink_to(workdir / "data")
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8").replace("\\\n", "")
    page = page.replace("/guarded", "/all")
    first, *others = map(shlex.split, re.findall(r"^faithjax (.*)", page, re.MULTILINE))
    flags = dict(flag.removeprefix("--").removeprefix("config.").split("=") for flag in first)
    del flags["workdir"]
    config = load_config(flags.pop("config"), flags)
    assert len(make_plan(config, "experiment").runs) == 3
    assert load_corpus(config).splits["train"].source
    for command in others:
        status, _, log = cli(*command)
        assert status == 0, log
    assert read_json(tmp_path / "methods.json")["agreement"]["attention"]["overall"]["share"] > 0
    assert "-" in (tmp_path / "test.links").read_text()


def test_the_config_with_several_runs(tmp_path):
    (tmp_path / "mine.py").write_text(*examples("docs/configs.md"))
    assert len(make_plan(load_config(str(tmp_path / "mine.py")), "experiment").runs) == 5


@pytest.mark.parametrize("path", list(doc_tables.pages()), ids=lambda path: path.name)
def test_a_pages_tables_are_those_of_their_files_and_its_links_lead_somewhere(path):
    page = path.read_text(encoding="utf-8")
    assert page == doc_tables.rewritten(page), "run python -m benchmarks.doc_tables"
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)(?:#([^)]+))?\)", page):
        target = path.parent / file if file else path
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_a_stale_table_is_rewritten_with_the_figures_of_its_file():
    marker = "<!-- table guarded iwslt14 -->\n"
    page = doc_tables.rewritten(f"Before\n\n{marker}Old\n\n| stale |\n| --- |\n\nAfter\n")
    assert page == doc_tables.rewritten(f"Before\n\n{marker}\nAfter\n")
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in page.splitlines()[7:-2]]
    runs = STORED["iwslt14"]["runs"].values()
    assert rows[0][1:] == [f"{100 * run['faithfulness']['content']['all']:.1f}" for run in runs]
    assert ["BLEU", *(f"{run['bleu']:.2f}" for run in runs)] in rows


def test_each_result_file_is_shown_or_linked():
    pages = "".join(path.read_text(encoding="utf-8") for path in doc_tables.pages())
    shown = {name for match in doc_tables.MARKED.finditer(pages) for name in match[3].split()}
    linked = re.findall(r"\((?:docs/)?results/(.+?)\.json\)", pages)
    assert {path.stem for path in doc_tables.RESULTS.iterdir()} == {*shown, *linked}


def stale_settings(results, config, flags):
    """The keys and objectives of an experiment's results that the command would not give today."""

    def flat(config):
        return dict(flatten(json.loads(config.to_json())))

    stored = upgrade_config(dict(flatten(results["config"])), flat(default_config()))
    today = load_config(f"configs/{config}", flags)
    free = {"seed", "runs", "data.dir", "data.tfds", "data.more_tests"}
    stale = [key for key, value in flat(today).items() if stored[key] != value and key not in free]
    today.runs = tuple(results["config"]["runs"])
    has_heads = today.init or today.model.architecture != "lstm"
    for run in make_plan(today, "experiment").runs:
        objective = run.objective.for_heads(2 if has_heads and not run.pointer else 1)
        trained = upgrade_results(results)["runs"][run.name]["training"]["objective"]
        if {"several_heads": {}} | trained != {
            "name": run.objective_name,
            **dataclasses.asdict(objective),
        }:
            stale.append(run.name)
    return stale


@pytest.mark.parametrize("name", STORED)
def test_the_results_come_from_todays_configs(name):
    config, flags = EXPERIMENTS[name.partition(".seed")[0]]
    assert stale_settings(STORED[name], config, flags) == []
    page = (ROOT / "docs/faithfulness.md").read_text(encoding="utf-8")
    assert all(f"--config.{key}={value}" in page for key, value in flags.items())


def test_a_changed_default_or_objective_makes_a_result_stale(monkeypatch):
    stale = stale_settings(STORED["multi30k"], "multi30k.py:de-en", {})
    assert sorted(stale) == sorted(OLD_TEXT)
    monkeypatch.setitem(OBJECTIVES, "guarded", OBJECTIVES["guarded"].replace(rivals=1.0))
    assert stale_settings(STORED["iwslt14"], *EXPERIMENTS["iwslt14"]) == ["guarded"]
