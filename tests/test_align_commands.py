"""`align`, `calibrate` and `evaluate` on the small experiment's model."""

import json
import shutil

import numpy as np
import pytest
from helpers import lines_of, write

import faithjax
from faithjax.storage.files import read_json, read_json_lines

pytestmark = pytest.mark.xdist_group("trained")


@pytest.fixture
def texts(workdir):
    return [f"--source={workdir}/data/test.de", f"--target={workdir}/data/test.en"]


@pytest.fixture
def bare(workdir, tmp_path):
    """A model without a calibration."""
    folder = shutil.copytree(workdir / "models/all", tmp_path / "bare")
    (folder / "aligner.json").unlink()
    return folder


def test_a_bare_model_aligns_as_well_as_attention_and_can_be_calibrated(
    workdir, cli, texts, bare, tmp_path
):
    data, calibration = workdir / "data", tmp_path / "aligner.json"

    def align(*flags):
        _, _, log = cli("align", f"--model={bare}", *texts, *flags, f"--output={tmp_path}/links")
        scores = cli("aer", f"--gold={data}/test.gold", f"--links={tmp_path}/links")[1]
        return json.loads(scores), log

    default, log = align()
    assert "calibrated on 64 pairs of this text" in log
    attention, _ = align("--method=attention")
    assert default["aer"] <= attention["aer"] + 0.01
    valid = [f"--source={data}/valid.de", f"--target={data}/valid.en", "--sentences=100"]
    cli("calibrate", f"--model={bare}", *valid, f"--output={calibration}")
    assert read_json(calibration)["about"].items() >= {"gold": False, "sentences": 100}.items()
    calibrated, log = align(f"--aligner={calibration}")
    assert "alibrat" not in log
    assert calibrated["aer"] <= attention["aer"] + 0.01
    strict, _ = align(f"--aligner={calibration}", "--threshold=0.9")
    assert strict["recall"] < calibrated["recall"]
    assert strict["precision"] >= calibrated["precision"]


def test_pairs_in_the_other_order_give_the_same_links(workdir, cli, texts, tmp_path):
    model, data = f"--model={workdir}/models/all", workdir / "data"
    turned = [f"--source={data}/test.en", f"--target={data}/test.de", "--languages=en-de"]
    for name, flags in (("one", texts), ("other", turned)):
        cli("align", model, *flags, f"--records={tmp_path / name}")
    one, other = (read_json_lines(tmp_path / name)[3] for name in ("one", "other"))
    assert (other["source"], other["settings"]["swapped"]) == (one["target"], True)
    assert {(k["source"], k["target"], k["confidence"]) for k in one["links"]["aligner"]} == {
        (k["target"], k["source"], k["confidence"]) for k in other["links"]["aligner"]
    }
    for key in ("scores", "word_scores"):
        assert np.transpose(one[key]["aligner"]).tolist() == other[key]["aligner"]

    gold = f"--gold={data}/test.gold"
    one = json.loads(cli("calibrate", model, *texts, gold, "--sentences=20")[1])
    other = json.loads(cli("calibrate", model, *turned, gold, "--swap_gold", "--sentences=20")[1])
    assert one["stages"] == other["stages"]
    assert one["about"]["cross_validation"]["aer"] < 0.2


def test_chunks_change_nothing_and_are_read_one_at_a_time(workdir, trained, monkeypatch):
    sources, targets = (lines_of(workdir / f"data/test.{side}")[:9] for side in ("de", "en"))
    whole = trained.align(sources, targets)

    class Watched(list):
        def __iter__(self):
            for self.reached, line in enumerate(super().__iter__(), 1):
                yield line

    monkeypatch.setattr("faithjax.analysis.paragraphs.CHUNK_LINES", 4)
    stream = trained.align_lazily(watched := Watched(sources), targets)
    found = [next(stream)]
    assert watched.reached == 4
    found += stream
    assert [links for links, _ in found] == whole.links
    assert [(r["line"], r["settings"]) for _, r in found] == [
        (r["line"], r["settings"]) for r in whole.records
    ]
    with pytest.raises(faithjax.InputError, match="the target, line 9: over the limit"):
        next(trained.align_lazily(sources, [*targets[:8], "dog " * 600]))


def test_links_project_onto_raw_text(trained):
    source, target = "der  Hund sieht die Katze .", " the dog sees\tthe cat ."
    (record,) = trained.align([source], [target]).records
    spans = [
        tuple(
            text[(word := record[side]["words"][link[side]])["start"] : word["end"]]
            for side, text in (("source", source), ("target", target))
        )
        for link in record["links"]["aligner"]
    ]
    assert {("Hund", "dog"), ("sieht", "sees"), (".", ".")} <= set(spans)
    for link in record["links"]["aligner"]:
        assert (
            record["word_scores"]["aligner"][link["target"]][link["source"]] == link["confidence"]
        )
    (by_letter,) = trained.align([source], [target], words="chars").links
    assert {(i, j) for i in range(3, 7) for j in range(3, 6)} <= set(by_letter)
    plain, escaped = trained.align(['" Hund'] * 2, ['" dog', "&quot; dog"], words="auto").records
    assert plain["word_scores"] == escaped["word_scores"]
    assert trained.align(["", "\u200b", "Hund"], ["dog", "dog", ""]).links == [[], [], []]


def test_a_contrast_names_the_foil(trained):
    (record,) = trained.attribute(
        ["der Hund sieht die Katze ."],
        ["the dog sees the cat ."],
        methods=["contrastive"],
        contrasts=["the cat sees the cat ."],
        target_prefix=True,
    )
    assert record["foils"][1]["text"] == "cat"
    prefix = record["target_prefix"]["contrastive"]
    assert [len(row) for row in prefix["scores"]] == list(range(7))
    source = np.abs(record["scores"]["contrastive"][2]).sum()
    share = source / (source + np.abs(prefix["scores"][2]).sum())
    assert prefix["source_share"][:3:2] == pytest.approx([1, share], abs=1e-4)


def test_evaluate_ranks_occlusion_above_chance(workdir, cli, texts, tmp_path):
    flags = [f"--model={workdir}/models/all", *texts, f"--gold={workdir}/data/test.gold"]
    _, output, log = cli(
        "evaluate", *flags, "--methods=occlusion,aligner", f"--records={tmp_path}/r"
    )
    summary, records = json.loads(output), read_json_lines(tmp_path / "r")
    expected = read_json(workdir / "results.json")["runs"]["all"]["alignment"]["test"]["methods"]
    assert summary["alignment"]["aligner"] == {"forward": expected["aligner"]}
    occlusion, random = (summary["erasure"][name] for name in ("occlusion", "random"))
    assert occlusion["comprehensiveness"] > random["intervals"]["comprehensiveness"][1]
    assert occlusion["sufficiency"] < random["sufficiency"]
    falls = [x for r in records for x in r["erasure"]["methods"]["occlusion"]["sufficiency"]]
    assert (len(falls), np.mean(falls)) == pytest.approx(
        (summary["tokens"], occlusion["sufficiency"])
    )
    assert f"{100 * random['sufficiency']:.1f} [" in log

    hits = {"content": [], "function": []}
    for record in records:
        agreement = record["agreement"]
        for t, kind in zip(agreement["pieces"], agreement["classes"], strict=True):
            tops = set()
            for rows in record["scores"].values():
                by_word = [0.0] * len(record["source"]["words"])
                for piece, score in zip(record["source"]["pieces"], rows[t], strict=True):
                    by_word[piece["words"][0]] += score
                tops.add(np.argmax(by_word))
            hits[kind].append(len(tops) == 1)
    hits["overall"] = hits["content"] + hits["function"]
    shares = {group: entry["share"] for group, entry in summary["agreement"]["aligner"].items()}
    expected = {group: np.mean(outcomes) for group, outcomes in hits.items()}
    assert shares == pytest.approx(expected, abs=0.005)  # The records' rounding makes a few ties.
    assert 0.3 < shares["overall"] < 1
    assert f"{100 * shares['content']:.1f} [" in log


def test_free_decoding_with_both_directions(workdir, cli, bare, texts, tmp_path):
    """The model's own links stand in for a statistical aligner's, so all of them are sure."""
    description = read_json(bare / "model.json")
    description["source"]["splitter"]["language"] = "en"
    description["target"]["splitter"]["language"] = "de"
    (bare / "model.json").write_text(json.dumps(description))
    flags = [f"--model={workdir}/models/all", texts[0]]
    forward = cli("align", *flags, f"--translations={tmp_path}/text")[1].splitlines()
    assert lines_of(tmp_path / "text") == cli("translate", *flags)[1].splitlines()
    backward = [" ".join("-".join(k.split("-")[::-1]) for k in line.split()) for line in forward]
    files = [
        f"--{n}={write(tmp_path / n, x)}" for n, x in (("forward", forward), ("backward", backward))
    ]
    more = ["--methods=aligner", "--erasure_tokens=0", f"--reverse_model={bare}"]
    scores = json.loads(cli("evaluate", *flags, *files, *more)[1])["alignment"]["aligner"]
    assert scores["forward"] == {"aer": 0, "precision": 1, "recall": 1}
    assert scores["intersection"]["precision"] == scores["union"]["recall"] == 1
    assert scores["intersection"]["recall"] == scores["backward"]["recall"] < 1


def test_mistakes_are_named(workdir, refused, texts, tmp_path):
    model, stored = f"--model={workdir}/models/all", workdir / "models/all/aligner.json"
    assert "only for the method" in refused(
        "align", model, *texts, "--method=li", "--threshold=0.5"
    )
    assert "heads is only for" in refused("align", model, *texts, "--heads=0")
    assert "between 0 and 1" in refused("align", model, *texts, "--threshold=2")
    assert "cannot read" in refused("align", model, *texts, f"--aligner={tmp_path}/none")
    assert "no calibration" in refused("align", model, *texts, f"--aligner={workdir}/results.json")
    assert "give the target" in refused("align", model, texts[0], "--languages=en-de")
    assert "not fr-en" in refused("align", model, *texts, "--languages=fr-en")
    assert "unknown signal" in refused("calibrate", model, *texts, "--signals=luck")
    assert "does not work on" in refused("calibrate", model, *texts, "--signals=posterior")
    assert "at least 8" in refused("calibrate", model, *texts, "--sentences=0")
    assert "part of a run" in refused("calibrate", model, *texts, f"--output={stored}")
    assert "nothing to measure" in refused(
        "evaluate", model, *texts, "--erasure_tokens=0", "--methods=attention"
    )
    assert "give the target" in refused("evaluate", model, texts[0], f"--gold={stored}")
