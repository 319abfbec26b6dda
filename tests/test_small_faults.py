"""The small faults, and filtering a file by what `check` finds."""

import csv
import json
from fractions import Fraction

import pytest
from helpers import lines_of, write
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect
from released.cases import FILES
from test_browser import browser, page  # noqa: F401
from unicode_rbnf import RbnfEngine

import faithjax
from faithjax.checking.placeholders import words_only, wrong_placeholders
from faithjax.checking.punctuation import wrong_punctuation
from faithjax.checking.small_faults import left_out
from faithjax.formats.filtering import FileCheck
from faithjax.formats.sides import Sides
from faithjax.language.negation import find_negations
from faithjax.language.numbers import find_numbers
from faithjax.language.spelling import letter_words
from faithjax.report.checks import small_faults
from faithjax.storage.records import read_records

MODEL = f"--model={FILES / 'models/lstm'}", f"--aligner={FILES / 'calibration.json'}"
pytestmark = pytest.mark.xdist_group("examples")


@pytest.mark.parametrize(
    ("language", "text", "values"),
    [
        ("en", "1,500 or 1.500 or 1,234.5 or 2.5 million", ["1500", "1.5", "1234.5", "2500000"]),
        ("de", "1,500 oder 1.500 oder 1.234,5 oder 0.500", ["1.5", "1500", "1234.5", "0.5"]),
        ("en", "a hundred and five, twenty-first, two three", ["105", "21", "2", "3"]),
        ("de", "zwei Dutzend, dreimal, Achtung, 3-Milliarden-Loch", ["24", "3", "3000000000"]),
        ("fr", "quatre-vingt-dix-neuf pour cent de 10\u202f000", ["99", "10000"]),
        ("ro", "șaizeci de milioane, douăzeci și trei", ["60000000", "23"]),
        ("ar", "٢٥", ["25"]),
    ],
)
def test_numbers(language, text, values):
    assert [number.values for number in find_numbers(text, language)] == [
        {Fraction(value)} for value in values
    ]


@given(st.sampled_from(["en", "de", "fr", "ro"]), st.integers(0, 999) | st.integers(0, 10**10))
def test_a_number_that_is_spelt_out_is_read_back(language, number):
    text = RbnfEngine.for_language(language).format_number(
        number, ruleset_names=["spellout-numbering"]
    )
    assert [found.values for found in find_numbers(text.text, language)] == [{number}]


@pytest.mark.parametrize(
    ("language", "text", "plain", "affixed"),
    [
        ("en", "No. 5 isn't unsafe, and not only important", ["isn't"], ["unsafe"]),
        ("en", "we don &apos;t know", ["don      't"], []),
        ("de", "Keine unserer Unterlagen ist unwichtig", ["Keine"], ["unwichtig"]),
        ("fr", "Il n'a jamais rien dit, et ce n'est pas inutile", ["jamais", "pas"], ["inutile"]),
        ("ro", "Nu a spus nimic necesar, dar n-a plecat", ["Nu", "n"], []),
    ],
)
def test_negations(language, text, plain, affixed):
    found = find_negations(text := words_only(text), letter_words(text), language)
    assert [[word.text for word in words] for words in found[:2]] == [plain, affixed]


@pytest.mark.parametrize(
    ("source", "target", "wrong"),
    [
        ("%s of %d, 50% and {}", "%2$d von %1$s, 50 % und {0}", []),
        ("{name} has {count}", "{Name} hat {count} {count}", ["{name}", "{Name}", "{count}"]),
        ('<a title="x">Go</a> <br/>', '<a title="y">Los</a>', ["<br/>"]),
        ("{n, plural, one {file} other {{n} files}}", "{n, plural, other {Datei} few {{n} D}}", []),
        ("{n, plural, one {a} other {b {x}}}", "{n, plural, one {c} other {d}}", ["{x}"]),
        ("a &lt; b", "a < b", []),
    ],
)
def test_placeholders(source, target, wrong):
    found = wrong_placeholders(source, target)
    assert [(source, target)[side][start:end] for side, start, end in found] == wrong


@pytest.mark.parametrize(
    ("source", "target", "wrong"),
    [
        ("Prices fall again", "Die Preise fallen wieder.", ["target ."]),
        ("<b>Save the file.</b>", "<b>Datei speichern</b>", ["source ."]),
        ('"Are you there?"', "„Du bist da.“", ["source ?"]),
        ("It works!", "Es geht. 🙂", []),
        ("Is it far?", "远吗？", []),
        ('"Why?" he asked.', "Er fragte: „Warum?“", []),
        ("Made in the U.S.", "Hergestellt in den USA", []),
        ("Pens, paper and so on", "Stifte, Papier usw.", []),
        ("As follows:", "Wie folgt.", []),
        ("Wait...", "Warte", []),
        ("(Applause)", "(Beifall.)", []),
        ('He said "no" twice.', "Er sagte zweimal „nein.", ["target „"]),
        ('A 12" screen', "Ein 12-Zoll-Bildschirm", []),
        ("See point (a).", "Voir le point a).", []),
        ("It is small (2 kg).", "Es ist klein (2 kg.", ["target ("]),
        ("%s", "%s.", []),
    ],
)
def test_punctuation(source, target, wrong):
    texts, names = (source, target), ("source", "target")
    found = wrong_punctuation(source, target)
    assert [f"{names[side]} {texts[side][start:end]}" for side, start, end in found] == wrong


@given(st.text('ab .?"()„“<>{}&;%s', max_size=30))
def test_a_line_has_no_wrong_punctuation_beside_itself(line):
    assert not list(wrong_punctuation(line, line))


def test_what_is_left_out_for_a_language():
    assert left_out(("en", "el")) == ["negation", "punctuation"]
    assert [left_out(pair) for pair in (("en", "de"), ("fr", "en"), ("en", "ro"))] == [[]] * 3
    assert left_out(("en", "cs")) == ["negation"]
    assert left_out(("en", "zh")) == ["number words", "negation", "name"]
    assert left_out(("en", "xx")) == ["number words", "negation", "untranslated", "language"]


CASES = {
    "de": [
        ("Add 1.5 litres of oil.", "Geben Sie 15 Liter Öl hinzu.", "number: 1.5 → 15"),
        ("Add 1.5 litres of oil.", "Geben Sie 1,5 Liter Öl hinzu.", ""),
        ("We stayed four days.", "Wir blieben sieben Tage.", "number: four → sieben"),
        ("We stayed four days.", "Wir blieben 4 Tage.", ""),
        ("Pay 10,000 euros.", "Zahlen Sie 10 Euro.", "number: 10,000 → 10"),
        ("It opens at 8 pm on 3 May 2021.", "Es öffnet am 03.05.2021 um 20 Uhr.", ""),
        (
            "You cannot drink this water.",
            "Sie können dieses Wasser trinken.",
            "negation: cannot → ∅",
        ),
        ("This step is important.", "Dieser Schritt ist nicht wichtig.", "negation: ∅ → nicht"),
        ("The road is not safe.", "Die Straße ist unsicher.", ""),
        ("We flew to Munich.", "Wir flogen nach Hamburg.", "name: Munich → Hamburg"),
        ("We flew to Munich.", "Wir flogen nach München.", ""),
        ("Wash your hands first.", "Wash your hands first.", "untranslated: Wash your hands first"),
        ("She opened the window.", "Sie öffnete das window.", "untranslated: window"),
        ("Angela Merkel", "Angela Merkel", ""),
        ("The shop is closed.", "Le magasin est fermé.", "language: Le magasin est fermé"),
        ("Good. You have %d files.", "Gut. Sie haben Dateien.", "placeholder: %d → ∅"),
        ("It rains. Is it cold?", "Es regnet. Es ist kalt.", "punctuation: ? → ∅"),
        ("It rains. We have 2 cars.", "Es regnet. Wir haben 3 Autos.", "number: 2 → 3"),
    ],
    "fr": [
        ("We have eighty books.", "Nous avons quatre-vingts livres.", ""),
        ("We have eighty books.", "Nous avons soixante livres.", "number: eighty → soixante"),
        ("The door is open.", "La porte n'est pas ouverte.", "negation: ∅ → pas"),
        ("He never says anything.", "Il ne dit jamais rien.", ""),
        ("She lives in London.", "Elle habite à Madrid.", "name: London → Madrid"),
        ("She lives in London.", "Elle habite à Londres.", ""),
    ],
    "ro": [
        ("We have three cars.", "Avem cinci mașini.", "number: three → cinci"),
        ("Do not open the door.", "Deschideți ușa.", "negation: not → ∅"),
        ("Nobody came.", "Nimeni nu a venit.", ""),
        (
            "The shop is closed.",
            "Der Laden ist geschlossen.",
            "language: Der Laden ist geschlossen",
        ),
    ],
}


@pytest.mark.parametrize("language", CASES)
def test_t5_flags_each_fault_under_its_name(language, hub):
    model = faithjax.load("google-t5/t5-small", languages=f"en-{language}")
    sources, targets, faults = zip(*CASES[language], strict=True)
    records = model.check(sources, targets, force=True)
    assert [" ".join(small_faults(record)) for record in records] == list(faults)
    for record, fault in zip(records, faults, strict=True):
        assert not fault or fault.partition(":")[0] in record["check"]["flags"]
    if language == "de":
        turned = model.check(targets[:11], sources[:11], swap=True, force=True)
        assert [{mark["flag"] for mark in record["check"]["marks"]} for record in turned] == [
            {fault.partition(":")[0]} - {""} for fault in faults[:11]
        ]


def tu(name, text):
    variants = "".join(f'<tuv xml:lang="{c}"><seg>{text}</seg></tuv>' for c in ("de", "en"))
    return f'\n  <tu tuid="{name}"><note>é</note>{variants}</tu>'


def unit(name, *texts):
    segments = (f"<segment><source>{t}</source><target>{t}</target></segment>" for t in texts)
    return f'\n<unit id="{name}">{"".join(segments)}</unit>'


FILTERED = {  # What lies between the bars is flagged.
    "a.csv": '\ufeffnote,id,de,en\r\nx,a,gut,good\r\n|"1\r\n2",b,bad,bad\r\n|é,c,ja so,yes\r\n',
    "b.tsv": "Title\nkey\tde\ten\na\tgut\tgood\n|b\tbad\tbad\n|c\tja so\tyes\n",
    "c.jsonl": '{"id":"a", "translation": {"de": "gut", "en": "good"}, "n": 1.0}\n'
    '|{"id":"b", "translation": {"de": "bad", "en": "bad"}}\n'
    '|{"id":"c", "translation": {"de": "ja", "en": "yes"}}\n',
    "d.tmx": '<?xml version="1.0" encoding="UTF-16"?>\n<tmx><header srclang="de"/><body>'
    f"{tu('a', 'gut')}|{tu('b', 'bad')}|{tu('c', 'ja')}\n</body></tmx>",
    "e.xlf": f'<xliff version="2.0" srcLang="de" trgLang="en"><file>{unit("a", "gut")}'
    f'<unit id="z" translate="no"><segment><source>bad</source></segment></unit>'
    f"|{unit('b', 'so', 'bad')}|{unit('c', 'ja')}</file></xliff>",
}


def filtered(path):
    job = FileCheck(Sides({"source": path}), ("de", "en"), path.name)
    records = job.named({"check": {"flags": ["name"] * (line == "bad")}} for line in job.sources)
    return [*dict.fromkeys(record.get("id") for record in records)], b"".join(job.kept())


@pytest.mark.parametrize("name", FILTERED)
def test_a_filtered_file_lacks_the_flagged_units_and_nothing_else(name, tmp_path):
    encoding, parts = "utf-16" if name == "d.tmx" else "utf-8", FILTERED[name].split("|")
    (tmp_path / name).write_bytes("".join(parts).encode(encoding))
    assert filtered(tmp_path / name) == (["a", "b", "c"], "".join(parts[::2]).encode(encoding))


def test_an_array_and_a_table_without_a_header_are_filtered(tmp_path):
    rows = [{"id": 0, "de": "bad", "en": "x"}, {"id": 1, "de": "é", "en": "y", "more": [1]}]
    ids, kept = filtered(write(tmp_path / "a.json", [json.dumps(rows)]))
    assert (ids, json.loads(kept)) == (["0", "1"], rows[1:])
    table = write(tmp_path / "b.tsv", ["7\tder Hund.\tthe dog.", "9\tbad\tthe cat."])
    assert filtered(table) == (["7", "9"], b"7\tder Hund.\tthe dog.\n")


def test_a_lost_inline_placeholder_is_flagged_and_a_moved_one_is_not(cli, tmp_path):
    def segment(source, target):
        return f"<segment><source>{source}</source><target>{target}</target></segment>"

    lost = segment('der <ph id="1"/>  Hund <ph id="2"/>', 'the <ph id="1"/> dog')
    moved = segment('der Hund <ph id="1"/>', "the dog") + segment("der Hund", '<ph id="1"/>the dog')
    units = f'<unit id="a">{lost}</unit><unit id="b">{moved}</unit>'
    path = write(tmp_path / "a.xlf", [f'<xliff srcLang="de" trgLang="en">{units}</xliff>'])
    _, output, _ = cli("check", *MODEL, f"--source={path}", "--threshold=1", "--worst=1")
    assert "Hund⟧" in output
    assert output.endswith(
        'placeholder: <ph id="2"/> → ∅\n\n1 of 3 lines are flagged: placeholder 1\n'
    )


ROWS = ["id,de,en", "a1,der Hund,the dog", "=b2,der Hund {x} 12,the dog 13"]


def test_the_command_filters_names_and_fails(cli, refused, tmp_path):
    source = f"--source={write(tmp_path / 'in.csv', ROWS)}", "--threshold=1"
    flags = [f"--{name}={tmp_path / name}.csv" for name in ("kept", "output", "records")]
    status, output, _ = cli("check", *MODEL, *source, *flags, "--fail")
    assert status == 3
    assert "Line 2 (id =b2)" in output
    assert "der Hund ⟦{x}⟧ ⟦12⟧" in output or "⟦{x} 12⟧" in output
    assert lines_of(tmp_path / "kept.csv") == ROWS[:2]
    assert [record["id"] for record in read_records(tmp_path / "records.csv")] == ["a1", "=b2"]
    *_, row = csv.DictReader(lines_of(tmp_path / "output.csv"))
    assert (row["id"], row["small_faults"]) == ("'=b2", "number: 12 → 13 | placeholder: {x} → ∅")
    assert cli("check", *MODEL, *source)[0] == 0
    assert cli("check", *MODEL, f"--source={tmp_path / 'kept.csv'}", source[1], "--fail")[0] == 0
    for name in ("k.tmx", "k.jsonl"):
        assert "format" in refused("check", *MODEL, *source, f"--kept={tmp_path / name}")
    assert "overwrite" in refused("check", *MODEL, *source, f"--kept={tmp_path / 'in.csv'}")


def test_the_page_names_each_fault_on_a_phone_and_by_keyboard(cli, tmp_path, page):  # noqa: F811
    rows = [*ROWS[:2], f"b2,{'der Hund ' * 19}<i> 12,{'the dog ' * 19}13"]
    source, path = write(tmp_path / "in.csv", rows), tmp_path / "p.html"
    assert cli("check", *MODEL, f"--source={source}", f"--page={path}", "--threshold=1")[0] == 0
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(path.as_uri())
    first = page.locator("#lines tbody tr").first
    expect(first.locator(".fault")).to_have_text(["<i> placeholder", "12 number", "13 number"])
    expect(first).to_contain_text("b2")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    page.locator("#lines-1").focus()
    page.keyboard.press("Enter")
    expect(page.locator("#verdict")).to_contain_text("Line 1")
    expect(page.locator("#verdict .fault")).to_have_count(0)
    page.go_back()
    expect(page.locator("#verdict")).to_contain_text("number: 12 → 13")
