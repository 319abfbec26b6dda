"""Both pages in Chromium: what they show is what the JSON holds."""

import json
import os
import shutil

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

import faithjax
from faithjax.files import read_json, read_json_lines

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
        panel.locator("[data-method=saliency] tr[data-row='1'] th").click()
        assert_tests_are_shown(panel, record, 1)
        shown = panel.locator("[data-test=saliency] [data-score]").all_inner_texts()
        saliency = np.array(record["word_scores"]["saliency"][1])
        np.testing.assert_allclose([*map(float, shown)], saliency, 0, 0.06 * abs(saliency).max())

    page.locator("[name=right]").focus()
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
    expect(page.frame_locator("iframe").get_by_text("Why “dog”?")).to_be_visible()


def test_the_report(page, workdir):
    runs = read_json(workdir / "results.json")["runs"]
    records = {
        name: read_json_lines(workdir / f"evaluation/{name}/test.stress.jsonl") for name in runs
    }
    panels = visit(page, workdir / "report.html")
    shown = page.locator("#table-faithfulness tr").last.locator("td").all_inner_texts()
    shares, bounds = (
        own["faithfulness"]["stop"] for own in (runs["all"], runs["all"]["intervals"])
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
        return np.mean([token["tests"]["all"]["passed"] for token in record["tokens"]])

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

    page.select_option("#words [name=run]", "baseline")
    (word := page.locator("#words tbody button").first).click()
    selected = panels.first.locator("[aria-pressed=true]")
    expect(selected).to_be_focused()
    expect(selected).to_have_text(f"{word.inner_text()} ✗")

    page.select_option("#controls [name=second]", "all, on the reference")
    page.select_option("#controls [name=right]", "aligner")
    assert "●" in panels.last.locator("[data-method=aligner]").inner_text()
