import argparse
from pathlib import Path

import pytest
from helpers import ROOT, write

from faithjax import InputError, default_config
from faithjax.cli import shared
from faithjax.config import DEMO, flatten, load_config
from faithjax.experiment.plan import build_model, make_plan


@pytest.mark.parametrize("path", sorted(ROOT.glob("configs/*.py")), ids=lambda path: path.stem)
def test_every_config_makes_a_plan_from_any_folder(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plan = make_plan(load_config(f"configs/{path.name}"), "experiment")
    assert {"baseline", "all"} <= {run.name for run in plan.runs}
    assert len({(run.regime, run.seed) for run in plan.runs}) == 1


@pytest.mark.parametrize("model", ["lstm", "convs2s", "transformer"])
@pytest.mark.parametrize(
    "name", ["multi30k.py:cs-en,{}", "alignment.py:europarl,{}", "alignment.py:hansards,{},paper"]
)
def test_every_architecture_has_its_variants(name, model):
    config = load_config(f"configs/{name.format(model)}")
    assert type(build_model(config, 9, 9)).__name__.lower() == model
    assert make_plan(config, "experiment").pretraining


def test_overrides_take_the_type_of_their_key():
    overrides = {
        "train.epochs": "3",
        "runs": "zom, ent",
        "data.gold_base": "1",
        "text.lowercase": "False",
    }
    config = load_config("configs/multi30k.py:fr-en", overrides)
    assert (config.train.epochs, config.runs, config.data.gold_base) == (3.0, ("zom", "ent"), 1)
    assert (config.data.source, config.text.lowercase) == ("fr", False)


def test_several_runs_of_one_objective():
    runs = "['all', {'objective': 'all', 'name': 'b', 'seed': 2, 'lambdas': {'uniform': 3}}]"
    first, second = make_plan(
        load_config(DEMO, {"runs": runs, "loss.clip": "1"}), "experiment"
    ).runs
    assert first.objective.lambdas == {
        "zero_out_max": 0.5,
        "uniform": 0.375,
        "random_permute": 0.125,
    }
    assert (second.name, second.seed[0]) == ("b", 2)
    assert (second.objective.lambdas, second.objective.clip) == ({"uniform": 3.0}, 1.0)


def test_a_misspelt_key_in_a_users_file(tmp_path):
    body = ["import faithjax", "def get_config():", " c = faithjax.default_config()"]
    with pytest.raises(InputError, match="widht"):
        load_config(str(write(tmp_path / "mine.py", [*body, " c.model.widht = 3", " return c"])))


@pytest.mark.parametrize(
    ("flag", "fault"),
    [
        ("--config.model.widht=8", "unknown config key model.widht; did you mean model.width?"),
        ("--config.model.width=wide", "takes int"),
        ("--config.model.width=7", "even width"),
        ("--config.model.architecture=gru", "unknown architecture"),
        ("--config.model.heads=2", "heads is no setting of lstm"),
        ("--config.loss.heads=1", "no such heads as '1'"),
        ("--config.stress.positions=some", "unknown positions"),
        ("--config.pretrained.prefix=x", "needs a model in init"),
        ("--config.runs=baseline,best", "unknown objective 'best'"),
        ("--config.runs=all,all", "different names"),
        ("--config.runs=[{'objective':'all','name':'../x'}]", "cannot name a folder"),
        ("--config.runs=[{'objective':'all','lambdas':{'only_max':1}}]", "unknown test"),
        ("--config.runs=[{'objective':'all','weight':-1}]", "weight must be a finite number"),
        ("--config.runs=[{'objective':'all','clip':-2}]", "clip must be a finite number"),
        ("--config.runs=[{'objective':'ent','entropy_weight':None}]", "entropy_weight must be"),
        ("--config.runs=[{'objective':'all','lambdas':{'uniform':'nan'}}]", "weight of uniform"),
        ("--config.runs=[{'objective':'all','lambdas':1}]", "a weight for each test"),
        ("--config.runs=[{'objective':'all','renormalize':'false'}]", "True or False"),
        ("--config.runs=[{'objective':'all','exempt_function_words':'no'}]", "True or False"),
        ("--config.runs=[{'objective':'all','seed':True}]", "a seed is a whole number"),
        ("--config.runs=[{'objective':'all','name':7}]", "cannot name a folder"),
        ("--config.runs=[{'objective':['all']}]", "unknown objective"),
        ("--config.runs=[3]", "a run is an objective's name or a dict"),
        ("--config.runs=[{[]:1}]", "runs takes tuple"),
        ("--config.data.more_tests=nowhere", "there is no nowhere.de"),
        ("--config.align.methods=lime", "unknown method"),
        ("--config.finetune.learning_rate=0", "learning_rate must be above 0"),
        ("--config.train.epochs=nan", "must be finite"),
        ("--config.stress.k=0", "k must be from 1 to"),
        ("--config.init=nowhere", "not a model folder"),
        ("--config.text.function_words=nowhere", "cannot read nowhere"),
        ("--config.data.dir=nowhere", "nowhere does not exist"),
        ("--config=nowhere.py", "nowhere.py does not exist"),
        ("--config=configs/multi30k.py:xx-en", "unknown language pair"),
        ("--config=configs/multi30k.py", "--config.data.dir"),
        ("--confg=x", "unrecognized arguments"),
    ],
)
def test_a_bad_setting_is_one_line_and_writes_nothing(refused, tmp_path, flag, fault):
    small = ["--config.data.synthetic_pairs=9"] * (not flag.startswith("--config="))
    assert fault in refused(f"--workdir={tmp_path / 'run'}", *small, flag)
    assert not (tmp_path / "run").exists()


def test_bad_data_is_one_line_and_writes_nothing(refused, tmp_path):
    flags = [f"--workdir={tmp_path / 'run'}", f"--config.data.dir={tmp_path}"]
    for name in ("train.de", "train.en", "valid.de", "valid.en", "test.de"):
        write(tmp_path / name, ["a", "b"])
    assert "test.en is missing" in refused(*flags)
    write(tmp_path / "test.en", ["a", "b", "c"])
    assert "test.en has 3 lines but" in refused(*flags)
    write(tmp_path / "test.en", ["a", "b " * 600])
    assert "test.en, line 2: over the limit" in refused(*flags)
    assert not (tmp_path / "run").exists()


def test_the_docs_list_every_key():
    page = (ROOT / "docs/configs.md").read_text(encoding="utf-8")
    keys = (key.replace("finetune.", "train.") for key, _ in flatten(default_config().to_dict()))
    assert [key for key in keys if f"`{key}`" not in page] == []


@pytest.mark.parametrize(
    ("config", "name"),
    [(None, "demo"), ("a/b.py:de-en,t5", "b-de-en-t5"), ("~/.pyenv/my.py", "my")],
)
def test_the_default_work_folder_is_named_after_the_config(config, name):
    assert shared.workdir(argparse.Namespace(config=config, workdir=None)) == Path("runs", name)
