"""Both pages in Chromium: what they show is what the JSON holds."""

import copy
import io
import json
import os
import re
import shutil
import zlib

import matplotlib.image
import numpy as np
import pytest
from helpers import ROOT
from lxml import etree
from playwright.sync_api import expect, sync_playwright

import faithjax
from faithjax.report import views
from faithjax.report.check_page import render_checks
from faithjax.report.checks import Worst
from faithjax.report.experiments import Report
from faithjax.storage.files import read_json, read_json_lines, write_json

pytestmark = pytest.mark.xdist_group("trained")

TESTS = {"ZeroOutMax": "zero_out_max", "Uniform": "uniform", "RandomPermute": "random_permute"}


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
    if not path:
        (pytest.fail if os.environ.get("FAITHJAX_TEST_BROWSER") else pytest.skip)("needs Chromium")
    with sync_playwright() as playwright:
        offline = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND"]
        yield playwright.chromium.launch(executable_path=path, args=offline)


@pytest.fixture
def page(browser):
    """It is offline. A request, an error or a dialog fails the test."""
    context, faults = browser.new_context(offline=True), []
    page = context.new_page()
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error.message))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda r: r.is_navigation_request() or faults.append(r.url[:80]))
    yield page
    context.close()
    assert [fault for fault in faults if not fault.startswith("data:")] == []


def visit(page, path):
    page.goto(path.as_uri())
    page.wait_for_selector(".panel")
    return page.locator(".panel")


def heatmap(panel, method):
    script = (
        "rows => rows.map(r => [...r.querySelectorAll('td')].map(c => +c.title.split(' ').pop()))"
    )
    return np.array(panel.locator(f"[data-method={method}] tr[data-row]").evaluate_all(script))


def is_seen(locator):
    """Nothing covers its middle, and that lies in the window."""
    return locator.evaluate("""async node => {
        await new Promise(requestAnimationFrame);
        const { x, y, width, height } = node.getBoundingClientRect();
        return node.contains(document.elementFromPoint(x + width / 2, y + height / 2));
    }""")


def saved(page, within, kind):
    with page.expect_download() as download:
        within.get_by_role("button", name=f"Save {kind}").click()
    return download.value.path().read_bytes()


def texts_of(svg):
    return [node.text for node in etree.fromstring(svg).iter("{*}text")]


def made_up(source, target, seed=0):
    """A record in which `|` parts a word's pieces, with two layers of four heads."""
    random, record = np.random.default_rng(seed), {"format_version": 1, "line": 1}
    for side, text in (("source", source), ("target", target)):
        words, place = [word.split("|") for word in text.split()], {"start": 0, "end": 0}
        pieces = [(piece, [n]) for n, word in enumerate(words) for piece in word] + [("</s>", [])]
        record[side] = {
            "text": text.replace("|", ""),
            "words": [{"text": "".join(word), **place} for word in words],
            "pieces": [{"text": piece, "words": members, **place} for piece, members in pieces],
        }
    columns, rows = (len(record[side]["pieces"]) for side in ("source", "target"))
    heads = random.dirichlet(np.full(columns, 0.3), (2, 4, rows))
    attention, saliency = heads[1].mean(axis=0), 1e-6 * random.normal(size=(rows, columns))
    record["attention_by_head"] = heads.tolist()
    record["scores"] = {"attention": attention.tolist(), "saliency": saliency.tolist()}
    outcome = {"passed": True, "token": {"id": 0, "text": ""}, "probability": 2e-4}
    tests = dict.fromkeys([*TESTS.values(), "all"], outcome | {"attention": attention[0].tolist()})
    tests["uniform"] = tests["uniform"] | {"token": {"id": 0, "text": "", "word": "Katze"}}
    record["tokens"] = [
        {"log_prob": -0.1, "predicted": {"id": 0, "text": piece["text"]}, "tests": tests}
        for piece in record["target"]["pieces"]
    ]
    return record | {"settings": {"model": "made up"}}


SOURCE = "the old man did not see the black dog in the large green gar|den behind the house"
ONE = made_up(
    SOURCE, "der alte Mann sah den |schwarz|en Hund im großen Garten hinter dem Haus nicht"
)
OTHER = made_up(SOURCE, "den Hund im Garten sah der Greis nicht", seed=1)


@pytest.fixture
def panels(page, tmp_path):
    records = {"/home/me/runs/a/models/all": [ONE], "/home/me/runs/b/models/all": [OTHER]}
    faithjax.Explanation(records).save(tmp_path / "page.html")
    return visit(page, tmp_path / "page.html")


def selected(panel):
    return panel.locator(".output [aria-pressed=true]")


def output(panel, word):
    return panel.locator(".output").get_by_role("button", name=word)


def assert_tests_are_shown(panel, record, t):
    token = record["tokens"][t]
    rows = {
        "Real": {"token": record["target"]["pieces"][t], "probability": np.exp(token["log_prob"])}
    }
    rows["Real"]["attention"] = record["scores"]["attention"][t]
    for name, test in (rows | {name: token["tests"][key] for name, key in TESTS.items()}).items():
        word, p, result, *weights = panel.locator(f"[data-test={name}] td").all_inner_texts()
        assert word == test["token"]["text"]
        assert result == {None: "", True: "✓ changes", False: "✗ stays"}[test.get("passed")]
        expected = [test["probability"], *test["attention"]]
        assert [*map(float, [p, *weights])] == pytest.approx(expected, abs=0.006)


def test_the_explorer_by_mouse_and_keyboard(page, trained, workdir, tmp_path):
    other = faithjax.load(workdir / "models/baseline")
    pair = "der Hund sieht ihn .", "the dog sees him ."
    found = trained.explain(*pair, methods=["saliency"], gold="0-0 1-1 2p2", other=other)
    found.save(tmp_path / "page.html")
    panels = visit(page, tmp_path / "page.html")
    expect(page.get_by_text("no verdict on the translation")).to_be_visible()
    for panel, (record,) in zip(panels.all(), found.records.values(), strict=True):
        for method in ("attention", "saliency"):
            np.testing.assert_allclose(
                heatmap(panel, method), record["word_scores"][method], 0, 1e-3
            )
        marks = [text[-1] for text in panel.locator(".output button").all_inner_texts()]
        assert marks == ["✗✓"[token["tests"]["all"]["passed"]] for token in record["tokens"][:-1]]
        dots = panel.locator("[data-method=attention] td[title]").all_inner_texts()
        assert {n: dot for n, dot in enumerate(dots) if dot} == {0: "●", 6: "●", 12: "○"}
        panel.locator("[data-method=saliency] tr[data-row='1'] th").first.click()
        assert_tests_are_shown(panel, record, 1)
        shown = panel.locator("[data-test=saliency] [data-score]").all_inner_texts()
        saliency = np.array(record["word_scores"]["saliency"][1])
        np.testing.assert_allclose([*map(float, shown)], saliency, 0, 0.06 * abs(saliency).max())

    panels.first.locator(".input button").last.focus()
    page.keyboard.press("Tab")
    for key in ("End", "ArrowLeft"):
        page.keyboard.press(key)
    (record,) = next(iter(found.records.values()))
    assert_tests_are_shown(panels.first, record, 3)
    page.locator("[name=by]").focus()
    page.keyboard.press("ArrowDown")
    expect(page.locator("[name=by]")).to_be_focused()
    np.testing.assert_allclose(
        heatmap(panels.first, "saliency"), record["scores"]["saliency"], 0, 1e-3
    )
    assert_tests_are_shown(panels.first, record, 3)

    page.select_option("[name=shape]", "lines")
    drawn = panels.first.locator("[data-method=attention]")
    assert drawn.locator("line.gold").count() == 3
    start = drawn.locator("g[data-row='1'] line").first.get_attribute("y1")
    assert float(start) == 20 * record["tokens"][1]["peak"] + 10


def test_heads_and_long_sentences_in_any_script_in_a_narrow_window(page, cli, tmp_path):
    random = np.random.default_rng(0)
    attack = "</script><img/src=x/onerror=alert(1)>"
    sides = {"source": ["Příliš", "你好", attack, "$x$"] * 25, "target": ["مرحبا", "بالعالم"] * 50}
    record = {"format_version": 1, "line": 1, "settings": {"model": "made up"}}
    for side, words in sides.items():
        spans = [{"text": word, "start": 0, "end": 0, "words": [n]} for n, word in enumerate(words)]
        record[side] = {"text": " ".join(words), "words": spans, "pieces": spans}
    heads = random.dirichlet(np.ones(100), (2, 3, 100))
    record["attention_by_head"] = heads.tolist()
    record["scores"] = {"attention": heads[0, 0].tolist(), "li": (heads[1, 1] - 0.01).tolist()}
    (tmp_path / "records").write_text(json.dumps(record))
    cli("explain", f"--records={tmp_path}/records", f"--output={tmp_path}/page.html")
    page.set_viewport_size({"width": 360, "height": 700})
    panel = visit(page, tmp_path / "page.html")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert panel.locator(".map th[scope=col]").all_text_contents()[:100] == sides["source"]
    first, second = (panel.locator(".output button").nth(n).bounding_box() for n in (0, 1))
    assert first["x"] > second["x"]
    page.select_option("[name=layer]", "1")
    np.testing.assert_allclose(heatmap(panel, "attention"), heads[1].mean(axis=0), 0, 1e-3)
    page.select_option("[name=head]", "2")
    np.testing.assert_allclose(heatmap(panel, "attention"), heads[1, 2], 0, 1e-3)


def test_the_explorer_works_in_a_notebooks_frame(page, trained):
    page.set_content(trained.explain("der Hund sieht ihn .", methods=["saliency"])._repr_html_())
    page.frame_locator("iframe").get_by_role("button", name="dog").click()
    frame = page.frame_locator("iframe")
    expect(frame.get_by_text("Why “dog”?")).to_be_visible()
    frame.get_by_role("button", name="ihn").click()
    expect(frame.locator(".pointing")).to_contain_text("If “dog” looks only at “ihn”")
    assert "Hund" in texts_of(saved(page, frame, "SVG"))


def test_the_report(page, workdir):
    runs = read_json(workdir / "results.json")["runs"]
    records = {
        name: read_json_lines(workdir / f"evaluation/{name}/test.stress.jsonl") for name in runs
    }
    panels = visit(page, workdir / "report.html")
    shown = page.locator("#table-faithfulness tr").last.locator("td").all_inner_texts()
    shares, bounds = (
        section["faithfulness"]["stop"] for section in (runs["all"], runs["all"]["intervals"])
    )
    assert shown[2:] == [
        "{:.1f} [{:.1f}, {:.1f}]".format(*100 * np.array([share, *bounds[test]]))
        for test, share in shares.items()
    ]
    expect(page.locator("#table-quality")).to_contain_text(f"{runs['all']['bleu']:.2f} [")
    expect(page.get_by_text(runs["all"]["bleu_signature"])).to_be_visible()
    assert (
        page.locator("figure img").evaluate_all("all => all.map(i => i.naturalWidth > 0)")
        == [True] * 2
    )

    def share(record):
        return np.mean([token["tests"]["all"]["passed"] for token in record["tokens"][:-1]])

    gaps = [abs(share(a) - share(b)) for a, b in zip(*records.values(), strict=True)]
    top = page.locator("#sentences tbody tr").first
    line, *_, gap = top.locator("td").all_inner_texts()
    assert gaps[int(line) - 1] == pytest.approx(max(gaps))
    assert float(gap) == pytest.approx(100 * max(gaps), abs=0.51)
    top.get_by_role("button").press("Enter")
    expect(panels.first.locator("h3")).to_have_text(f"baseline, line {line}")
    expected = np.array(records["all"][int(line) - 1]["scores"]["attention"])[:-1]
    np.testing.assert_allclose(heatmap(panels.last, "attention"), expected, 0, 2e-3)

    page.get_by_label("Search sentences").fill("KATZE")
    page.locator("#sentences").get_by_role("button", name="Line", exact=True).click()
    lines = [r["line"] for r in records["all"] if "katze" in r["source"]["text"].lower()]
    assert page.locator("#sentences td:first-child").all_inner_texts() == [*map(str, lines[:12])]

    page.select_option("#words select", "baseline")
    (word := page.locator("#words tbody button").first).click()
    selected = panels.first.locator(".output [aria-pressed=true]")
    expect(selected).to_be_focused()
    expect(selected).to_have_text(f"{word.inner_text()} ✗")

    page.select_option("#controls [name=second]", "all, on the reference")
    page.select_option("#controls [name=right]", "aligner")
    assert "●" in panels.last.locator("[data-method=aligner]").inner_text()


def test_the_address_restores_the_view(page, panels):
    chosen = {"left": "saliency", "right": "attention", "shape": "lines", "layer": "0", "head": "3"}
    for name, value in chosen.items():
        page.select_option(f"[name={name}]", value)
    output(panels.last, "Greis").click()
    before = page.locator("#panels").inner_text()
    page.reload()
    expect(selected(panels.last)).to_have_text("Greis ✓")
    assert {name: page.input_value(f"[name={name}]") for name in chosen} == chosen
    assert page.locator("#panels").inner_text() == before

    start = page.url.partition("#")[0]
    for nonsense in ("piece=999&run=x&line=7", "first=x&second=&layer=9&head=-1&source=NaN&by=%"):
        page.goto(f"{start}#{nonsense}")
        expect(selected(panels.first)).to_have_text("der ✓")


def test_the_view_is_saved_as_svg_and_png(page, panels):
    page.emulate_media(color_scheme="dark")
    page.select_option("[name=second]", "")
    page.select_option("[name=by]", "pieces")
    page.select_option("[name=layer]", "0")
    page.select_option("[name=head]", "3")
    svg = saved(page, page, "SVG")
    assert {"a/all", "attention, layer 0, head 3", "schwarz ✓", "gar"} <= {*texts_of(svg)}
    root, head = etree.fromstring(svg), np.array(ONE["attention_by_head"][0][3])
    cells = [float(c.get("fill-opacity")) for c in root.iterfind(".//{*}rect[@width='20']")]
    np.testing.assert_allclose(cells[: head.size], (head.T / head.max(axis=1)).T.ravel(), 0, 1e-3)

    pixels = matplotlib.image.imread(io.BytesIO(saved(page, page, "PNG")))
    assert pixels.shape[:2] == (3 * int(root.get("height")), 3 * int(root.get("width")))
    assert (pixels[0, 0] == 1).all()
    assert np.isclose(255 * pixels[..., :3], views.BLUE, atol=1).all(axis=-1).sum() > 50**2 * 10
    page.select_option("[name=shape]", "lines")
    drawn = etree.fromstring(saved(page, page, "SVG")).findall(".//{*}line")
    assert len(drawn) == page.locator("#panels line").count() > 0


def test_printing_keeps_the_maps_colours(page, panels):
    page.emulate_media(color_scheme="dark")
    streams = re.findall(rb"stream\n(.*?)\nendstream", page.pdf(), re.DOTALL)
    drawing = b"".join(zlib.decompress(stream) for stream in streams if stream.startswith(b"x"))
    fills = np.array(re.findall(rb"([\d.]+) ([\d.]+) ([\d.]+) rg", drawing), float)
    for ink in (views.BLUE, views.ORANGE):
        assert np.isclose(255 * fills, ink, atol=1).all(axis=1).any()


def test_a_head_has_its_heading_and_its_numbers(page, panels):
    page.select_option("[name=by]", "pieces")
    page.select_option("[name=layer]", "0")
    page.select_option("[name=head]", "3")
    output(panels.first, "Mann").click()
    expect(panels.first.locator("h4").first).to_have_text("attention, layer 0, head 3")
    real = panels.first.locator("[data-test=Real]")
    expect(real.locator("th")).to_contain_text("layer 0, head 3")
    shown = [*map(float, real.locator("[data-score]").all_inner_texts())]
    assert shown == pytest.approx(ONE["attention_by_head"][0][3][2], abs=0.0051)
    assert panels.first.locator("[data-test=Uniform] [data-score]").count() == 0


def test_the_selection_stays_and_moves(page, panels):
    page.select_option("[name=by]", "pieces")
    for piece, word in (("schwarz", "schwarzen"), ("</s>", "nicht")):
        output(panels.first, piece).click()
        page.select_option("[name=by]", "words")
        expect(selected(panels.first)).to_have_text(f"{word} ✓")
        page.select_option("[name=by]", "pieces")
        expect(selected(panels.first)).to_have_text(f"{piece} ✓")
    panels.first.locator("[data-method=saliency] tr[data-row='1'] td").first.click()
    page.keyboard.press("ArrowDown")
    expect(selected(panels.first)).to_have_text("Mann ✓")


@pytest.mark.parametrize(("width", "height"), [(390, 700), (1366, 650)])
def test_a_words_numbers_are_in_view_with_their_names(page, panels, width, height):
    page.set_viewport_size({"width": width, "height": height})
    for panel in panels.all():
        for target in (output(panel, "Garten"), panel.locator("tr[data-row] th[scope=row]").last):
            target.click()
            assert is_seen(panel.locator("[data-test=Real] .top"))
            panel.locator(".details .scroll").evaluate("node => { node.scrollLeft = 9999 }")
            assert all(map(is_seen, panel.locator("[data-test] th").all()))
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_the_other_model_follows_the_selection(panels):
    output(panels.first, "Hund").click()
    expect(selected(panels.last)).to_have_text("Hund ✓")
    output(panels.last, "sah").click()
    expect(selected(panels.first)).to_have_text("sah ✓")
    output(panels.first, "Mann").click()  # The other has no such word.
    ours, theirs = (views.grid(record, "attention") for record in (ONE, OTHER))
    nearest = theirs.targets[theirs.scores[:, ours.scores[2].argmax()].argmax()]
    expect(selected(panels.last)).to_have_text(f"{nearest} ✓")


def test_a_newcomer_gets_names_keys_words_and_marks(page, panels):
    assert panels.locator("h3").all_inner_texts() == ["a/all", "b/all"]
    assert "/home/me" not in page.content()
    panel = panels.first
    attention, saliency = (views.grid(ONE, method).scores for method in ("attention", "saliency"))
    differs = panel.locator("[data-method=saliency] tr[data-row] .end").all_inner_texts()
    assert ["≠" in text for text in differs] == list(attention.argmax(1) != saliency.argmax(1))
    assert "✓" not in panel.locator("[data-method=saliency]").inner_text()
    page.select_option("[name=scale]", "all")
    keys = [" ".join(text.split()) for text in panel.locator(".key").all_inner_texts()]
    top = f"{abs(saliency).max():.1e}".replace("-0", "-")
    assert keys[0] == f"Share of attention 0 {attention.max():.2f}"
    assert keys[1].endswith(f"in nats −{top} {top}")
    shown = panel.locator("[data-test=saliency] [data-score]").all_inner_texts()
    assert [*map(float, shown[:-1])] == pytest.approx(saliency[0], rel=0.05)
    for test, word in (("ZeroOutMax", "a new word"), ("Uniform", "Katze")):
        assert panel.locator(f"[data-test={test}] td").all_inner_texts()[:2] == [word, "2.0e-4"]

    def brightness():
        return matplotlib.image.imread(io.BytesIO(page.screenshot()))[..., :3].mean()

    assert brightness() > 0.8
    page.emulate_media(color_scheme="dark")
    assert brightness() < 0.25


def test_the_page_steers_and_shows_a_contrast(page, trained, tmp_path):
    source, asked = "der Hund sieht ihn .", {"contrast": "the cat sees him .", "steer": {3: 1}}
    found = trained.explain(source, "the dog sees him .", methods=[], **asked)
    found.save(tmp_path / "page.html")
    panel, ((record,),) = visit(page, tmp_path / "page.html"), found.records.values()
    expect(selected(panel)).to_contain_text("dog")
    expect(panel.locator("[data-method=contrastive]")).to_be_visible()
    shown = re.findall(r"(\w+) \(p = (.+?)\)", panel.locator(".contrast").inner_text())
    expected = (record["contrasts"][0][side] for side in ("target", "foil"))
    assert {word: float(p) for word, p in shown} == {
        wording["text"]: pytest.approx(wording["probability"], rel=0.05, abs=0.005)
        for wording in expected
    }
    expect(panel.locator(".steering")).to_contain_text(record["steering"]["after"])

    steered = trained.steer(source, {3: 1}, translation="the dog sees him .")
    likeliest = steered["steering"]["edits"][0]["likeliest"][0]
    output(panel, "him").click()
    panel.locator(".input").get_by_role("button", name="Hund").click()
    page.reload()
    expect(panel.locator(".pointing")).to_have_text(
        f"If “him” looks only at “Hund”, the model says {likeliest['text']} "
        f"(p = {likeliest['probability']:.2f}): {steered['target']['text']}"
    )


def test_back_returns_to_the_list_as_it_was(page, workdir):
    panels, lines = visit(page, workdir / "report.html"), page.locator("#sentences td:first-child")
    page.get_by_label("Search sentences").fill("katze")
    page.locator("#sentences").get_by_role("button", name="Source").click()
    page.select_option("#sentences [name=second]", "")
    listed = lines.all_inner_texts()
    lines.nth(1).get_by_role("button").click()
    heading = panels.locator("h3")
    expect(heading).to_have_text(f"baseline, line {listed[1]}")
    for button, place in (("Next", 2), ("Previous", 1), ("Previous", 0)):
        page.get_by_role("button", name=button).click()
        expect(heading).to_have_text(f"baseline, line {listed[place]}")
    expect(page.get_by_role("button", name="Previous")).to_be_disabled()
    page.get_by_role("link", name="Settings").click()
    page.get_by_label("Search sentences").fill("hund")

    page.go_back()
    page.go_back()
    expect(lines.nth(1)).to_be_in_viewport()
    page.goto("about:blank")
    page.go_back()
    expect(lines).to_have_text(listed)
    expect(page.get_by_label("Search sentences")).to_have_value("katze")
    expect(page.locator("#sentences [name=second]")).to_have_value("")


def test_the_lists_agree_with_what_they_show(page, workdir):
    panels = visit(page, workdir / "report.html")
    words = [entry["word"] for entry in json.loads(page.locator("#data").text_content())["words"]]
    page.get_by_label("Search words").fill("on")  # As in "function" and "content".
    count = sum("on" in word for word in words)
    expect(page.locator("#words [role=status]")).to_have_text(f"{min(count, 12)} of {count} words")
    assert count < len(words)

    for row in page.locator("#sentences tbody tr").all()[:3]:
        line, _, _, first, _, second, _ = row.locator("td").all_inner_texts()
        row.get_by_role("button").click()
        expect(panels.first.locator("h3")).to_have_text(f"baseline, line {line}")
        for panel, shown in zip(panels.all(), (first, second), strict=True):
            marks = [text[-1] for text in panel.locator(".output button").all_inner_texts()]
            assert float(shown) == pytest.approx(100 * marks.count("✓") / len(marks), abs=0.5)
            expect(panel.locator(".tally")).to_have_text(f"{marks.count('✓')} of {len(marks)} pass")


def test_the_report_opens_with_its_recommendation_and_each_runs_warnings(page, workdir, tmp_path):
    results = read_json(ROOT / "docs/results/multi30k.guarded.json")
    write_json(tmp_path / "results.json", results)
    for name in results["runs"]:
        (tmp_path / "evaluation" / name).mkdir(parents=True)
        lines = (workdir / "evaluation/all/test.stress.jsonl").read_text().splitlines()
        (tmp_path / "evaluation" / name / "test.stress.jsonl").write_text("\n".join(lines[:3]))
    (tmp_path / "report.html").write_text(Report([tmp_path]).html(), "utf-8")
    visit(page, tmp_path / "report.html")
    result = page.locator(".result")
    expect(result).to_be_in_viewport()
    expect(result).to_contain_text("Recommended: “guarded”")
    expect(result).to_contain_text("Not “all”: it passes the tests in part by saying junk")
    expect(page.locator(".run[data-name=all] dl")).to_contain_text("2017_flickr24.8 (−8.5)")
    for name in results["runs"]:
        notes = [note for note in results["notes"] if note.startswith(f"Warning: {name} ")]
        shown = page.locator(f".run[data-name={name}] li").all_inner_texts()
        assert shown == [note.replace(f"Warning: {name}", "It") for note in notes]
    expect(page.locator(".run[data-name=guarded]")).to_contain_text("junk words earn nothing")
    assert {"BLEU", "AvgEnt", "All", "Steering"} <= {*page.locator("dt").all_inner_texts()}


def show(page, tmp_path, **records):
    faithjax.Explanation({name: [r] for name, r in records.items()}).save(tmp_path / "page.html")
    return visit(page, tmp_path / "page.html")


def failing(record, *pieces):
    record = copy.deepcopy(record)
    for t in pieces:
        tests = record["tokens"][t]["tests"]
        record["tokens"][t]["tests"] = {n: test | {"passed": False} for n, test in tests.items()}
    return record


def pointer(record, from_no_word, copied):
    """The record as a pointer decoder's: NULL comes first, and takes most of the given pieces."""
    record = {key: copy.deepcopy(record[key]) for key in record.keys() - {"attention_by_head"}}
    record["source"]["pieces"].insert(0, {"text": "NULL", "words": [], "start": 0, "end": 0})
    null = np.where(np.isin(range(len(record["tokens"])), from_no_word), 0.9, 0.0)[:, None]
    shares = np.hstack([null, (1 - null) * record["scores"]["attention"]])
    record["scores"] = dict.fromkeys(("attention", "li", "posterior"), shares.tolist())
    record["no_word"] = (shares[:, 0] + shares[:, -1]).tolist()
    for token, weights in zip(record["tokens"], shares.tolist(), strict=True):
        token["tests"] = {n: test | {"attention": weights} for n, test in token["tests"].items()}
    record["target"]["pieces"][copied]["copied"] = True
    return record


LONG = made_up(
    " ".join(f"Quellwort{n}" for n in range(40)), " ".join(f"word{n}" for n in range(40))
)
LONG_POINTER = pointer(LONG, from_no_word=[0, 30], copied=2)
SIZES = [{"width": 390, "height": 700}, {"width": 1280, "height": 720}]


def test_a_words_table_names_its_piece_and_opens_on_the_one_that_fails(page, tmp_path):
    panel = show(page, tmp_path, model=ONE)
    output(panel, "schwarzen").click()
    expect(panel.locator(".details")).to_contain_text("Why the piece “schwarz” of “schwarzen”?")
    assert panel.locator("[data-test=Real] td").first.inner_text() == "schwarz"
    panel.locator(".details").get_by_role("button", name="▁").click()
    assert panel.locator("[data-test=Real] td").first.inner_text() == "▁"

    panels = show(page, tmp_path, one=failing(ONE, 7), other=failing(ONE, 6))
    for _ in ("as the page opens", "after a click"):
        expect(selected(panels.first)).to_have_text("schwarzen ◐")
        expect(panels.locator("[aria-current=true]")).to_have_text(["en ✗", "schwarz ✗"])
        for word in ("Hund", "schwarzen"):
            output(panels.first, word).click()


@pytest.mark.parametrize("size", SIZES, ids=["phone", "laptop"])
def test_a_long_heatmap_keeps_its_headings_and_follows_the_keys(page, tmp_path, size):
    page.set_viewport_size(size)
    panel = show(page, tmp_path, pointer=LONG_POINTER, other=LONG).first
    heatmap = panel.locator("[data-method=attention]")
    page.keyboard.press("ArrowRight")  # Nothing has been clicked.
    expect(selected(panel)).to_contain_text("word1 ")
    for key in ("End", "ArrowUp", "Home"):
        page.keyboard.press(key)
        peak = heatmap.locator(".selected .top")
        heading = heatmap.locator("thead th").nth(peak.evaluate("cell => cell.cellIndex") - 1)
        assert all(map(is_seen, (peak, heading, panel.locator("h3"))))
    heatmap.evaluate("node => node.scrollIntoView()")  # The word's table now covers its top.
    assert is_seen(heading)
    assert page.evaluate("document.documentElement.scrollWidth") <= size["width"]


def test_the_max_of_a_row_has_its_sign(panels):
    shown = panels.first.locator("[data-method=saliency] tr[data-row] .end").all_inner_texts()
    expected = [max(row, key=abs) for row in views.grid(ONE, "saliency").scores]
    assert min(expected) < 0
    assert [float(text.split()[0]) for text in shown] == pytest.approx(expected, rel=0.05)


def test_the_check_page_agrees_with_its_table_and_sorts_the_worst_first(page, tmp_path):
    worst = Worst(10)
    for line, score in enumerate((0.2, 0.503, 0.9), 1):
        record = made_up("a b", "c") | {"line": line, "scores": {"aligner": [[0.5, 0.5, 0]] * 2}}
        for n, word in enumerate(record["source"]["words"]):
            word |= {"start": 2 * n, "end": 2 * n + 1}
        scores = {"hallucination": 1 - score, "omission": score, "flags": [], "marks": []}
        record["check"] = scores | {"omitted": [score, 0.497], "hallucinated": [0]}
        record["settings"] |= {"check_threshold": 0.5, "checks_left_out": []}
        del record["tokens"], record["attention_by_head"]
        worst.add(record)
    (tmp_path / "page.html").write_text(render_checks(worst), "utf-8")
    panel = visit(page, tmp_path / "page.html")
    for lines in ("321", "123"):
        page.get_by_role("button", name="Omission").click()
        expect(page.locator("#lines tbody td:first-child")).to_have_text(list(lines))
    expect(page.locator("#lines mark.marked")).to_have_text(["a", "a"])
    assert panel.locator(".tests th").first.inner_text() == "Links"


@pytest.mark.parametrize("shape", ["heatmap", "lines"])
def test_forty_words_fit_on_paper(page, tmp_path, shape):
    show(page, tmp_path, pointer=LONG_POINTER)
    page.select_option("[name=shape]", shape)
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 700, "height": 1000})  # A4, less its margins.
    assert page.evaluate("document.documentElement.scrollWidth") <= 700
    boxes = page.locator(".tests .source, .tests [data-score]").evaluate_all("""all => all.map(
        cell => [cell.scrollWidth - cell.clientWidth, cell.getBoundingClientRect().y])""")
    spill, y = np.array(boxes).reshape(-1, 41, 2).T
    assert spill.max() <= 0
    assert (y == y[:, :1]).all()  # A source word's numbers are on its line,
    assert (np.diff(y[:, 0]) >= 10).all()  # and no two words share one.


def test_a_phone_shows_every_figure_of_the_report_with_its_name(page, workdir):
    page.set_viewport_size(SIZES[0])
    visit(page, workdir / "report.html")
    cells = page.locator(".figures td").evaluate_all("""all => all.map(cell => [
        cell.getBoundingClientRect().right, getComputedStyle(cell, "::before").content])""")
    assert max(right for right, _ in cells) <= 390
    assert {'"ZeroOutMax"', '"BLEU"', '"Source"'} <= {name for _, name in cells}


def test_the_default_attention_and_the_kinds_of_human_link_are_named(page, tmp_path):
    heads = np.array(ONE["attention_by_head"])
    causal = ONE | {"scores": {"attention": heads.mean(axis=(0, 1)).tolist()}}
    gold = {"gold": {"sure": [[0, 0]], "possible": [[1, 1]]}}
    panels = show(page, tmp_path, transformer=ONE | gold, causal=causal)
    expect(panels.locator("[data-method=attention] h4")).to_have_text(
        ["attention, layer 1, mean of all heads", "attention, mean of all layers and heads"]
    )
    page.select_option("[name=shape]", "lines")
    lines = panels.first.locator("[data-method=attention]")
    expect(lines).to_contain_text(re.compile(r"sure \(dashes\).*possible \(dots\)"))
    dashes = [line.get_attribute("stroke-dasharray") for line in lines.locator(".gold").all()]
    assert dashes == ["9 3", "0 7"]


def test_the_report_by_keyboard_alone(page, workdir):
    panel, steps = visit(page, workdir / "report.html").first, page.locator("#steps")
    lines = page.locator("#sentences tbody button")
    second, third = lines.all_inner_texts()[1:3]
    lines.nth(1).press("Enter")
    expect(panel.locator("h3")).to_have_text(f"baseline, line {second}")
    for key in ("End", "n"):
        page.keyboard.press(key)
    expect(panel.locator("h3")).to_have_text(f"baseline, line {third}")
    expect(selected(panel)).to_be_focused()
    page.keyboard.press("Shift+Tab")
    expect(steps.get_by_role("button", name="Next")).to_be_focused()
    for key in ("Shift+Tab", "Enter", "Enter", "Enter"):
        page.keyboard.press(key)
    expect(steps).to_contain_text("1 of 200")
    expect(steps.get_by_role("button", name="Previous")).to_be_focused()
    page.go_back()
    expect(lines.nth(1)).to_be_focused()

    page.select_option("#words select", "baseline")
    words = page.locator("#words tbody button")
    words.first.press("Enter")
    steps.get_by_role("button", name="Next").press("Enter")
    expect(selected(panel)).to_have_text(f"{words.nth(1).inner_text()} ✗")
    page.go_back()
    expect(words.first).to_be_focused()


def test_a_word_from_no_source_word_and_a_copied_one_are_shown_so(page, tmp_path):
    record = pointer(ONE, from_no_word=[0, 5], copied=2)  # Piece 5 is one of three in its word.
    panel = show(page, tmp_path, pointer=record)
    words = panel.locator(".output button").all_inner_texts()
    assert [word for word in words if re.search("∅|copied", word)] == ["der ∅ ✓", "Mann copied ✓"]
    expect(panel.locator(".origin")).to_contain_text(f"{record['no_word'][0]:.0%} of it came from")
    shown = heatmap(panel, "posterior")
    np.testing.assert_allclose(shown.sum(axis=1), 1, atol=1e-2)
    np.testing.assert_allclose(shown[:5, -1], record["no_word"][:5], atol=1e-3)
    np.testing.assert_allclose(shown, views.grid(record, "posterior").scores, atol=1e-3)
    assert {"der ∅", "(no word)"} <= {*texts_of(saved(page, page, "SVG"))}

    text = faithjax.Explanation({"pointer": [record]}).text()
    assert re.search(r"attention +posterior\n✓ +der +∅ +\(no word\) 0\.9\d", text)
    assert re.search(r"Mann +copied", text)
    assert text.count("∅") == 2  # The other is the legend's.
    assert "∅" not in str(faithjax.Explanation({"plain": [ONE]}))


def test_a_context_shows_its_cues_as_text_by_keyboard_and_on_a_phone(page, tmp_path):
    model = faithjax.load(ROOT / "tests/released/files/models/transformer")
    long = "😀 <img/src=x> " + "der Hund sieht die Katze . " * 7
    contexts = {"source_contexts": [long, "der Mann ."], "target_contexts": ["the dog .", ""]}
    texts = ["die Frau schläft ."] * 2, ["the woman sleeps ."] * 2
    records = model.context(*texts, **contexts, focus=["woman", "sleeps"])
    faithjax.Explanation({"model": records}).save(tmp_path / "page.html")
    page.set_viewport_size({"width": 390, "height": 800})
    panel = visit(page, tmp_path / "page.html")
    (span,) = records[0]["context"]["spans"]
    words = span["source_context"] + span["source"] + span["target_context"] + span["target"]
    titles = panel.locator(".scored").evaluate_all("all => all.map(node => node.title)")
    assert [title.rpartition(": ")[0] for title in titles] == [word["text"] for word in words]
    shown = [float(title.rpartition(": ")[2]) for title in titles]
    assert shown == pytest.approx([word["score"] for word in words], rel=0.01)
    tops = (max(span[f"{s}_context"], key=lambda cue: cue["score"]) for s in ("source", "target"))
    expect(panel.locator(".cue")).to_have_text([f"{top['text']} ★" for top in tops])
    expect(panel.locator("mark")).to_have_text("woman")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    for key in ("ArrowRight", "n"):
        page.keyboard.press(key)
    expect(panel.locator("mark")).to_have_text("sleeps")
