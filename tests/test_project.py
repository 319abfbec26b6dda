"""`project` and `translate --markup` on files, with a tiny model and with t5-small."""

import errno
import itertools
import json
import re

import pytest
from helpers import lines_of, write
from lxml import etree
from released.cases import FILES

import faithjax
from faithjax.formats import labels
from faithjax.projection import placing
from faithjax.storage.records import read_records
from faithjax.tokenization.vocabulary import END_ID, UNKNOWN_ID

MODEL = f"--model={FILES / 'models/lstm'}", f"--aligner={FILES / 'calibration.json'}"
pytestmark = pytest.mark.xdist_group("examples")


@pytest.fixture
def by_spelling(monkeypatch):
    """The tiny model links at random, so here words are linked if they have the same text."""
    place = placing.place

    def same_words(marks, pair, threshold):
        pair, _ = pair.window(0, len(pair.links))
        for j, row in enumerate(pair.target.words):
            pair.links[j] = [0.98 * (row.text == word.text) for word in pair.source.words]
        return place(marks, pair, threshold)

    monkeypatch.setattr("faithjax.analysis.projection.place", same_words)


@pytest.fixture
def project(cli, tmp_path, by_spelling):
    def call(name, source, target=None, *flags):
        given = [f"--source={write(tmp_path / name, source)}"]
        given += [f"--target={write(tmp_path / 'target', target)}"] if target else []
        status, output, log = cli("project", *MODEL, *given, *flags)
        assert status == 0, log
        return output.splitlines(), log

    return call


def test_lines_and_their_records(project, tmp_path):
    sources = ["Ann <b>sieht</b> <i>Bob</i>", "", "ohne", "<p>Ann</p>"]
    targets = ["Bob &amp; Ann", "", "without  ", ""]
    output, log = project("a", sources, targets, f"--records={tmp_path / 'r'}")
    assert re.sub("<b></b>", "", output[0]) == "<i>Bob</i> &amp; Ann"
    assert output[1:] == ["", "without  ", "<p></p>"]
    assert "line 1: the target has no place for 'sieht' ('b')" in log
    assert "2 of 3 spans have no place" in log
    first, *_ = records = list(read_records(tmp_path / "r"))
    assert [[span["placed"] for span in record["spans"]] for record in records] == [
        [0, 1],
        [],
        [],
        [0],
    ]
    assert (first["spans"][1]["source"], first["spans"][1]["target"]) == ([10, 13], [0, 3])


def test_a_table_of_pairs(project):
    output, _ = project("a.csv", ["en,de", "Bob and Ann,<b>Ann</b> und Bob"])
    assert output == ["Bob and <b>Ann</b>"]


def test_broken_markup_is_refused_with_nothing_written_or_is_skipped(project, refused, tmp_path):
    sources, targets = ["<b>Ann</b>", "<b>Ann", "<i>Bob</i>"], ["Ann", "Ann", "<u>Bob</u>"]
    output, log = project("a", sources, targets, "--skip_broken")
    assert output == ["<b>Ann</b>", "Ann", "<u>Bob</u>"]
    assert "line 3 is skipped, as its target has tags already" in log
    files = (
        f"--{flag}={tmp_path / name}"
        for flag, name in zip(
            ["source", "target", "output", "records"], ["a", "target", "o", "r"], strict=True
        )
    )
    assert "line 2: <b> has no end tag; mend it, or say --skip_broken" in refused(
        "project", *MODEL, *files
    )
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "target"]


CONLL = [
    "-DOCSTART- -X- O",
    "",
    "# id = 1",
    "Ann NE B-PER",
    "Lee NE I-PER",
    "Rom NE B-LOC",
    "",
    "Bob NE I-PER",
    "geht V O",
]
TOKENS = [
    "-DOCSTART- O",
    "",
    "Rom-based B-LOC",
    "Ann B-PER",
    "Lee I-PER",
    "",
    "there O",
    "Bob B-PER",
    "",
]


@pytest.mark.parametrize(
    "target",
    [
        ["Rom-based Ann Lee", "there Bob"],
        TOKENS,
        ["Rom-based", "Ann", "Lee", "", "", "there", "Bob"],
    ],
)
def test_conll(project, target):
    assert project("a", CONLL, target)[0] == TOKENS


def test_conll_that_numbers_its_tokens(project):
    source = ["#\thttp://a", "1\tAnn\tB-PER", "2\tgeht\tO"]
    output, _ = project("a.tsv", source, ["1\tso", "2\t\u200eAnn"])
    assert output == ["so\tO", "\u200eAnn\tB-PER", ""]


def test_conll_with_further_columns_several_labels_and_spaces_in_tokens(project):
    source = ["# text = Ann Lee", "1\tAnn\tB-PER\t-\t-", "2\tLee\tI-PER\t-\t-", "3\tgeht\tO\t-\t-"]
    assert project("a", source, ["so Ann Lee"])[0] == ["so\tO", "Ann\tB-PER", "Lee\tI-PER", ""]
    source = ["Ann B-PER O", "Lee I-PER B-FAM", "hat O O", "2 500 B-NUM O"]
    output, _ = project("b", source, ["2 500", "for", "Ann", "Lee"])
    assert output == ["2 500\tB-NUM\tO", "for\tO\tO", "Ann\tB-PER\tO", "Lee\tI-PER\tB-FAM", ""]


@pytest.mark.parametrize("target", [["so Ann"], [{"text": "so Ann"}]])
def test_the_target_may_be_a_json_array(project, target):
    for lines in ([json.dumps(target)], json.dumps(target, indent=1).splitlines()):
        assert project("a", ["<b>Ann</b> geht"], lines)[0] == ["so <b>Ann</b>"]
        assert project("b", ["Ann B-PER", "geht O"], lines)[0] == ["so O", "Ann B-PER", ""]
        (row,), _ = project("c", ['{"text": "Ann geht", "spans": [[0, 3, "PER"]]}'], lines)
        assert json.loads(row).items() > {"text": "so Ann", "spans": [[3, 6, "PER"]]}.items()


def test_an_array_of_spans_may_be_longer_than_a_line_of_text(project):
    rows = [{"text": "Ann", "target": "Ann", "spans": [[0, 3, "PER"]], "more": "x" * 600_000}] * 2
    output, _ = project("a", [json.dumps(rows)])
    assert [json.loads(row)["target_spans"] for row in output] == [[[0, 3, "PER"]]] * 2


def test_conll_with_confidences_or_as_json(project, tmp_path):
    source, target = ["Ann\tS-PER", "Bob\tS-PER", "geht\tO"], ["so Ann Bob"]
    output, _ = project("a", source, target, "--confidences")
    assert re.fullmatch(r"so\t-\tO Ann\t0.9\d\d\tB-PER Bob\t0.9\d\d\tB-PER ", " ".join(output))
    project("a", source, target, f"--output={tmp_path / 'o.jsonl'}")
    (row,) = map(json.loads, lines_of(tmp_path / "o.jsonl"))
    assert [row["text"][span["start"] : span["end"]] for span in row["spans"]] == ["Ann", "Bob"]


def test_json_lines_keep_their_form(project):
    span = {"start": 0, "end": 3, "label": "PER", "text": "Ann", "token_start": 0, "kb": 7}
    rows = [
        {"id": 1, "text": "Ann und Rom", "spans": [span, {"start": 8, "end": 11}], "tokens": []},
        {"text": "Ann Lee geht", "label": [[0, 7, "PER"], [4, 7, "NAME"]]},
    ]
    output, _ = project("a.jsonl", map(json.dumps, rows), ["😀 only Ann", "so Ann Lee"])
    first, second = map(json.loads, output)
    assert first["spans"][0].pop("confidence") > 0.9
    assert first == {
        "id": 1,
        "text": "😀 only Ann",
        "spans": [{"start": 7, "end": 10, "label": "PER", "text": "Ann", "kb": 7}],
        "unplaced": [{"start": 8, "end": 11}],
    }
    assert second["label"] == [[3, 10, "PER"], [7, 10, "NAME"]]
    assert len(second["confidences"]) == 2
    as_array = json.dumps(rows, indent=1).replace('"end": 3', '"end": 3.0').splitlines()
    assert project("a.json", as_array, ["😀 only Ann", "so Ann Lee"])[0] == output
    (row,), _ = project("b", [json.dumps(rows[1] | {"target": "so Ann Lee"})])
    assert json.loads(row).items() > (rows[1] | {"target_label": second["label"]}).items()


@pytest.mark.parametrize(
    ("name", "source", "cause"),
    [
        ("a.conll", ["Ann B-PER", "Lee PER"], "line 1: 'Lee PER' lacks a label"),
        ("a", ["", "", *["Ann O"] * 600], "a, line 3: over the limit of 512 tokens"),
        ("a", ["Ann B-PER", "", "Lee O"], "has 2 sentences, but"),
        ("a", ['{"text": "Ann", "spans": [[0, 4, "X"]]}'], "line 1: the span 0 to 4 is not within"),
        ("a", ['{"text": "Ann", "spans": [{"from": 0}]}'], "is no span with a start and an end"),
        ("a", ['{"text": "😀Ann", "spans": [{"start": 2, "end": 4, "text": "An"}]}'], "has 'nn'"),
        ("a", ['{"words": "Ann", "spans": []}'], "line 1: it has no text under"),
        ("a.tmx", ["<tmx/>"], "holds its own targets"),
    ],
)
def test_bad_labels_are_refused(name, source, cause, refused, tmp_path):
    files = (
        f"--source={write(tmp_path / name, source)}",
        f"--target={write(tmp_path / 't', ['Ann'])}",
    )
    assert cause in refused("project", *MODEL, *files)


# What stands between « and » is taken out for the input.
TMX = """<?xml version='1.0' encoding="ENCODING"?>
<!DOCTYPE tmx SYSTEM "tmx14.dtd">
<tmx  version='1.4'><header srclang="de"/><body><!-- é -->
<tu><tuv xml:lang="EN-us"><seg >Bob &#38;\t«<bpt i='1'>&lt;b></bpt>»Ann«<ept i="1">&lt;/b></ept>»</seg></tuv>
  <tuv xml:lang="fr"><seg>Ann é Bob</seg></tuv>
  <tuv xml:lang="de"><seg><bpt i='1'>&lt;b></bpt>Ann<ept i="1">&lt;/b></ept> &amp; Bob</seg></tuv></tu>
<tu><tuv xml:lang="de"><seg>Ann<ph>x</ph></seg></tuv><tuv xml:lang="en"><seg><ph>y</ph>Ann</seg></tuv></tu>
<tu><tuv xml:lang="de"><seg>Ann<ph>x</ph></seg></tuv><tuv xml:lang="en"><seg/></tuv></tu>
<tu><tuv xml:lang="de"><seg>Ann<ph>x</ph></seg></tuv><tuv xml:lang="en"><seg>é
Ann«<ph>x</ph>»</seg></tuv></tu></body></tmx>"""  # noqa: E501
XLIFF_1 = """<?xml version="1.0" encoding="ENCODING"?><xliff xmlns="urn:x" version="1.2">
<file source-language="de" target-language="en"><body><trans-unit id="1">
<source><g id="1">Ann</g> Bob</source><target state="a>b">Bob «<g id="1">»Ann«</g>»</target>
<alt-trans><source><g id="1">Ann</g></source><target>Ann</target></alt-trans></trans-unit>
<trans-unit id="2"><source>Ann<x id="1"/> Bob</source>
<seg-source><mrk mtype="seg" mid="1">Ann<x id="1"/></mrk> <mrk mtype="seg" mid="2">Bob</mrk></seg-source>
<target><mrk mtype="seg" mid="2">Bob</mrk> <mrk mtype="seg" mid="1">Ann«<x id="1"/>»</mrk></target>
</trans-unit></body></file></xliff>
"""  # noqa: E501
XLIFF_2 = """<?xml version="1.0" encoding="ENCODING"?><xliff srcLang="de" trgLang="en">
<file><unit><segment><source><pc id="1">Ann</pc> Bob</source>
<target>Bob «<pc id="1">»Ann«</pc>»</target></segment></unit></file></xliff>"""

PREFIXED = """<?xml version="1.0" encoding="ENCODING"?><q:xliff xmlns:q="urn:x">
<q:file source-language="de" target-language="en"><q:trans-unit><q:source><q:bpt id="1">{b</q:bpt>Ann<q:ept
id="1">}</q:ept> Bob</q:source><q:target>Bob «<q:bpt id="1">{b</q:bpt>»Ann«<q:ept
id="1">}</q:ept>»</q:target></q:trans-unit><q:trans-unit translate="no"><q:source>Ann<q:x/></q:source>
<q:target>Ann</q:target></q:trans-unit></q:file></q:xliff>"""  # noqa: E501
ESCAPED = """<?xml version="1.0" encoding="ENCODING"?><tmx><body><tu>
<tuv lang="DE"><seg>&lt;g0&gt;Ann&lt;/g0&gt; Bob</seg></tuv>
<tuv lang="EN"><seg>Bob «&lt;g0&gt;»Ann«&lt;/g0&gt;»</seg></tuv></tu></body></tmx>"""
MOVED = """<?xml version="1.0" encoding="ENCODING"?><xliff srcLang="de" trgLang="en"><file><unit>
<segment><source><pc id="1">Ann</pc><ph id="2"/></source><target>«<pc id="1">»Ann«</pc>»</target>
</segment><segment><source>Bob</source><target>Bob<ph id="2"/></target></segment>
</unit></file></xliff>"""
MEMORIES = {"tmx": TMX, "xliff1": XLIFF_1, "xliff2": XLIFF_2}
MEMORIES |= {"prefixed": PREFIXED, "escaped": ESCAPED, "moved": MOVED}


@pytest.mark.parametrize("text", MEMORIES.values(), ids=MEMORIES)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "iso-8859-1", "gb18030"])
def test_a_memory_gains_its_tags_and_no_other_byte(text, encoding, cli, tmp_path, by_spelling):
    text = text.replace("ENCODING", encoding).replace("\n", "\r\n")
    name = "a.xml" if encoding != "iso-8859-1" else "a.tmx" if "<tmx" in text else "a.xlf"
    (tmp_path / name).write_bytes(re.sub("(?s)«.*?»", "", text).encode(encoding))
    status, _, log = cli(
        "project", *MODEL, f"--source={tmp_path / name}", f"--output={tmp_path / 'o'}"
    )
    assert status == 0, log
    assert (tmp_path / "o").read_bytes() == re.sub("[«»]", "", text).encode(encoding)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            XLIFF_2.replace('"de" trgLang="en"', '"en" trgLang="de"'),
            "no source in de with a target",
        ),
        (XLIFF_2.replace("</pc>", "", 1), "not well-formed XML: mismatched tag: line 2"),
        ('<!DOCTYPE tmx [<!ENTITY a "b">]><tmx/>', "line 1: the entity &a; is not read"),
        (XLIFF_2.replace('«<pc id="1">»Ann«</pc>»', "<![CDATA[Ann]]>"), "line 2: its target has"),
        ("<html/>", "no TMX or XLIFF"),
    ],
)
def test_a_bad_memory_is_refused(text, cause, refused, tmp_path):
    source = write(tmp_path / "a.xlf", [text.replace("ENCODING", "utf-8")])
    assert cause in refused("project", *MODEL, f"--source={source}")


def test_a_published_memory_gets_its_tags_back(corpora, tmp_path, cli):
    whole = (corpora / "formats/ImportTest2A.tmx").read_bytes().decode("utf-16")
    codes = r"<(bpt|ept|it|ph)\s.*?</\1>|</?hi\b.*?>"
    bare = re.sub(r'(?is)"fr-ca">.*?</seg>', lambda seg: re.sub(codes, "", seg[0]), whole)
    (tmp_path / "a.tmx").write_bytes(re.sub('(?i)"en-us"', '"de"', bare).encode("utf-16"))
    files = f"--source={tmp_path / 'a.tmx'}", f"--output={tmp_path / 'o'}", "--columns=de,fr"
    assert cli("project", *MODEL, *files)[0] == 0
    units = list(etree.parse(tmp_path / "o").iter("tu"))
    assert len(units) == 7
    for unit in units:
        one, other = (sorted((e.tag, *e.values()) for e in seg) for seg in unit.iter("seg"))
        assert one == other != []


def test_the_output_of_python_is_never_its_input(tmp_path):
    model, source = faithjax.load(FILES / "models/lstm"), write(tmp_path / "a", ["a ||| b"])
    with pytest.raises(faithjax.InputError, match="overwrite its input"):
        model.project_file(source, output=source)
    with pytest.raises(faithjax.InputError, match="a list for each of the 1 sources"):
        model.project(["a"], ["b"], spans=[])


@pytest.mark.parametrize("command", ["project", "translate"])
@pytest.mark.parametrize("name", ["o.gz", "o.tmx", "o.XLSX"])
def test_an_output_is_not_named_for_another_format(command, name, refused, tmp_path):
    files = f"--source={write(tmp_path / 'a', ['a ||| b'])}", f"--output={tmp_path / name}"
    assert "not be in the format that the name" in refused(command, MODEL[0], *files)
    assert not (tmp_path / name).exists()


@pytest.mark.parametrize("failing", [0, 1])
def test_a_full_disk_leaves_both_outputs_or_neither(failing, cli, tmp_path, monkeypatch):
    calls = itertools.count()

    def fsync(_):
        if next(calls) == failing:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("os.fsync", fsync)
    source = write(tmp_path / "a", ["der Hund ||| the dog"])
    outputs = (f"--kept_{side}={tmp_path / side}" for side in ("source", "target"))
    assert cli("check", *MODEL, f"--source={source}", *outputs)[0] == 1
    assert list(tmp_path.iterdir()) == [source]


def test_an_unknown_token_in_a_translation_is_named(cli, tmp_path, monkeypatch):
    def second_is_unknown(translator, sources, *_):
        return [
            [UNKNOWN_ID if n == 1 else 5, END_ID] if ids else [] for n, ids in enumerate(sources)
        ]

    monkeypatch.setattr("faithjax.analysis.translation.search_ids", second_is_unknown)
    flags = (
        MODEL[0],
        f"--source={write(tmp_path / 'a', ['<p>der Hund</p><p>die Frau</p>', 'die Frau'])}",
    )
    assert "⁇ stands for what the model cannot write (line 2)" in cli("translate", *flags)[2]
    assert "cannot write (line 1)" in cli("translate", *flags, "--markup")[2]


def test_t5_takes_every_kind_of_markup_through(hub):
    kept = {
        "We found %zu books in the house of $owner.": ["%zu", "$owner"],
        "We sold {n, plural, one {# red car} other {# red cars}}.": ["{n, plural, one {#", "Auto"],
        "Type <kbd>green house</kbd> and press <1>the button</1>.": [
            "<kbd>green house</kbd>",
            "</1>",
        ],
        "<li>The house</li><li>The dog</li>": ["<li>Das Haus</li><li>Der Hund</li>"],
        "Michał sent a 🐕 to Paris.": ["Michał", "🐕"],
    }
    model = faithjax.load("google-t5/t5-small", languages="en-de")
    for output, parts in zip(model.translate([*kept], markup=True), kept.values(), strict=True):
        assert all(part in output for part in parts) and "⁇" not in output, output


def test_markup_survives_a_model_that_cannot_copy(cli, tmp_path):
    lines = ["der <b>Hund</b> sieht {name} .", "", "der Hund ."]
    flags = MODEL[0], f"--source={write(tmp_path / 'a', lines)}"
    _, plain, log = cli("translate", *flags)
    assert "line 1 has a tag or a placeholder; --markup keeps those" in log
    first, *rest = cli("translate", *flags, "--markup")[1].splitlines()
    assert [first.count(part) for part in ("<b>", "</b>", "{name}", "X")] == [1, 1, 1, 0]
    assert rest == plain.splitlines()[1:]
    write(tmp_path / "a", ["der </b>"])
    status, output, log = cli("translate", *flags, "--markup")
    assert (status, output) == (2, "")
    assert "line 1: '</b>' has no start tag" in log
    assert cli("translate", *flags, "--markup", "--skip_broken")[:2] == (0, "\n")


@pytest.mark.parametrize(
    ("text", "span", "fault"),
    [
        ("Mu\u0308ller lebt hier", (0, 6), "a letter and its accents"),
        ("Mu\u0308ller lebt hier", (0, 7), None),
        ("😀 Anna lebt", (3, 7), "UTF-16"),
        ("😀 Anna lebt", (2, 6), None),
        ("Kölner Dom", (0, 4), None),
        ("Der Hauptbahnhof", (9, 16), None),
        ("Heute wohnt Anna hier", (2, 3), "may count tokens"),
        ("Anna wohnt in Bad Ems", (15, 19), "do not fit this text"),
        ("Anna wohnt in Bad Ems", (13, 20), "do not fit this text"),
    ],
)
def test_offsets_in_other_units_are_refused(text, span, fault):
    (item,) = labels.given_spans([text], ["x"], [[(*span, "PER")]]).items()
    assert fault in item.fault if fault else item.fault is None
