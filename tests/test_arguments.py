"""Odd arguments, in Python and on the command line, give their natural meaning or one line."""

import json
import os
import shutil

import numpy as np
import pytest
from helpers import write
from released.cases import FILES

import faithjax
from faithjax import InputError
from faithjax.report import page_view, views

LSTM = FILES / "models/lstm"
DE, EN = ["der Hund sieht die Frau ."], ["the dog sees the woman ."]
LATIN_1 = os.fsdecode("Größe".encode("latin-1"))


@pytest.fixture(scope="module")
def model():
    return faithjax.load(LSTM)


def test_columns_and_generators_are_lists(model):
    import pandas

    lines = [*DE, "", "die Frau"]
    table = pandas.DataFrame({"de": lines}, index=[7, 5, 3])
    for same in (table["de"], np.array(lines), iter(lines), tuple(lines)):
        assert model.translate(same) == model.translate(lines)
    with pytest.raises(InputError, match="not a DataFrame"):
        model.translate(table)
    with pytest.raises(InputError, match=r"sources\[1\] is nan.*fillna"):
        model.translate(table["de"].where(table["de"] != ""))


def test_a_path_is_a_model_and_a_number_a_layer(model):
    path, options = FILES / "models/lstm-reverse", {"method": "attention"}
    expected = model.align(DE, EN, reverse_model=faithjax.load(path), heads="0", **options)
    for heads in (0, [(0, 0)]):
        found = model.align(DE, EN, reverse_model=path, heads=heads, seed=np.int64(0), **options)
        assert found.links == expected.links


@pytest.mark.parametrize(
    ("call", "fault"),
    [
        (lambda m: m.translate([None]), r"sources\[0\] is None"),
        (lambda m: m.translate(None), "sources must be a list"),
        (lambda m: m.translate([b"der Hund"]), "no string"),
        (lambda m: m.translate({"der Hund"}), "not a set"),
        (lambda m: m.translate([LATIN_1]), "not UTF-8, at character 3"),
        (lambda m: m.translate(DE, beam="3"), "beam must be a whole number"),
        (lambda m: m.translate(DE, 3), "too many positional"),
        (lambda m: m.attribute(DE, method="saliency"), "did you mean methods"),
        (lambda m: m.attribute(DE, methods="saliency"), "not one string"),
        (lambda m: m.align(DE, EN, methods=["saliency"]), "did you mean method"),
        (lambda m: m.align(DE, EN, reverse_model=3), "reverse_model must be a path"),
        (lambda m: m.align(DE, EN, aligner=3), "aligner must be a path"),
        (lambda m: m.stress(DE, k=None), "k must be a whole number"),
        (lambda m: m.stress(DE, unseen="false"), "True or False"),
        (lambda m: m.stress(DE, write="out.jsonl"), "must be a function"),
        (lambda m: m.evaluate(DE, EN, gold=[[(0, 0)]]), "gold must be a path"),
        (lambda m: m.explain(DE), "text must be one string"),
        (lambda m: faithjax.load(None), "model must be a path"),
        (lambda m: faithjax.load(LSTM, language="de-en"), "did you mean languages"),
        (lambda m: faithjax.aer(None, FILES / "text.gold"), "expected a list"),
        (lambda m: faithjax.compare(1, 2), "first must be a path"),
    ],
)
def test_python_raises_an_input_error(call, fault, model):
    with pytest.raises(InputError, match=fault):
        call(model)


@pytest.mark.parametrize(
    ("arguments", "fault"),
    [
        (["translate", f"--model={LSTM}", "--source=~nobody9/x"], "cannot read ~nobody9/x"),
        (["translate", "--model=~nobody9/x", f"--source={FILES}/text.de"], "not a model folder"),
        (["train", "--config=~nobody9/x.py"], "does not exist"),
        (["train", "--config.data.dir=~nobody9/x"], "does not exist"),
        (["train", "--config.runs=[{[]:1}]"], "takes tuple"),
        (["train", f"--workdir={LATIN_1}"], "not UTF-8"),
        (["explain", f"--model={LSTM}", f"--text={LATIN_1}"], "not UTF-8"),
        (["translate", f"--model={LSTM}", f"--source={FILES}/text.de", f"--beam={10**20}"], "1024"),
        (["stress", f"--model={LSTM}", f"--source={FILES}/text.de", f"--k={10**20}"], "from 1 to"),
    ],
)
def test_the_command_line_gives_one_line(arguments, fault, refused, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert fault in refused(*arguments)


def test_a_folder_may_have_a_latin_1_name(cli, tmp_path):
    folder = shutil.copytree(LSTM, tmp_path / LATIN_1)
    texts = f"--source={write(folder / 'de', DE)}", f"--target={write(folder / 'en', EN)}"
    records, page = folder / "records.jsonl", folder / "page.html"
    flags = f"--model={folder}", *texts, f"--records={records}", "--skip_unseen", "--quiet"
    status, output, _ = cli("stress", *flags)
    assert (status, json.loads(output)["settings"]["model"][-5:]) == (0, "Gr\ufffd\ufffde")
    assert cli("explain", f"--records={records}", f"--output={page}", "--quiet")[0] == 0


def test_damaged_word_classes_are_named(refused, tmp_path):
    path = shutil.copytree(LSTM, tmp_path / "model") / "model.json"
    description = json.loads(path.read_bytes())
    description["word_classes"]["tags"] = {"the": ["DET"], "dog": None}
    path.write_text(json.dumps(description))
    assert "damaged" in refused("stress", f"--model={path.parent}", f"--source={FILES}/text.de")


def test_unknown_pieces_are_marked_and_counted_once(cli, tmp_path):
    texts = write(tmp_path / "de", ["der Yak", *DE, "Yak Gnu"]), write(tmp_path / "en", EN * 3)
    flags = f"--source={texts[0]}", f"--target={texts[1]}", f"--records={tmp_path / 'records'}"
    _, _, log = cli("align", f"--model={LSTM}", "--method=attention", "--quiet", *flags)
    assert log.count("\n") == 1
    assert "lacks 3 pieces of the text, such as 'Yak', 'Gnu'" in log and "(lines 1, 3)" in log
    record = json.loads((tmp_path / "records").read_text().splitlines()[0])
    assert [piece.get("unknown") for piece in record["source"]["pieces"]] == [None, True]
    for by in ("words", "pieces"):
        assert views.grid(record, "attention", by).sources == ["der", "Yak ⁇"]
        assert page_view.for_page(record, 3)["source"][by] == ["der", "Yak ⁇"]
    assert views.UNKNOWN_NOTE in faithjax.Explanation({"model": [record]}).text()


def test_an_unspaced_sentence_as_one_word_gets_a_warning(cli, tmp_path):
    texts = write(tmp_path / "de", DE), write(tmp_path / "zh", ["我喜欢猫。"])
    command = "align", f"--model={LSTM}", f"--source={texts[0]}", f"--target={texts[1]}"
    assert "counts as one word (line 1)" in cli(*command, "--method=attention")[2]
    _, links, log = cli(*command, "--method=attention", "--words=whitespace,chars")
    assert "one word" not in log
    assert {link.partition("-")[2] for link in links.split()} == set("01234")
