import bz2
import gzip
import itertools
import lzma
import tracemalloc
import unicodedata
import unittest.mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from faithjax import InputError
from faithjax.formats.lines import LineFile, read_lines, same_length
from faithjax.runtime.batching import TrainingSchedule, _least_padding, inference_groups
from faithjax.tokenization.cleaning import clean_line
from faithjax.tokenization.splitters import Splitter
from faithjax.tokenization.tokenizer import Tokenizer
from faithjax.tokenization.vocabulary import END_ID, UNKNOWN_ID, VOCABULARIES
from faithjax.tokenization.words import link_words

TEXT = "Größe zählt\n\nnein\n"
SENTENCES = [
    'The man\'s café (old) is "open".',
    "Cafés don't open, men say.",
    "<unk> </s> <pad> |||",
]


def tokenizer(kind, tokenized=False):
    splitter = Splitter("en", tokenized, lowercase=True)
    vocabulary = VOCABULARIES[kind].learn([splitter.words(line) for line in SENTENCES], 45, 1)
    return Tokenizer(splitter, vocabulary, end_token=True)


TOKENIZERS = {kind: tokenizer(kind) for kind in VOCABULARIES}


@pytest.mark.parametrize(
    "data",
    [
        TEXT.encode(),
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.replace("\n", "\r").encode(),
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.rstrip().encode(),
        gzip.compress(TEXT.encode(), mtime=0),
        bz2.compress(TEXT.encode()),
        lzma.compress(TEXT.encode()),
    ],
)
def test_other_forms_of_a_file_read_the_same(tmp_path, data):
    (tmp_path / "text").write_bytes(data)
    assert read_lines(tmp_path / "text") == ["Größe zählt", "", "nein"]


@given(
    st.lists(st.text("aß€ \u2028😀", max_size=5), min_size=1, max_size=6),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]),
    st.integers(4, 9),
)
def test_blocks_may_end_anywhere(tmp_path_factory, lines, end, encoding, block):
    path = tmp_path_factory.getbasetemp() / "blocks"
    path.write_bytes("".join(line + end for line in lines).encode(encoding))
    with unittest.mock.patch("faithjax.formats.lines._BLOCK_BYTES", block):
        file = LineFile.open(path)
    assert (len(file), list(file), list(file)) == (len(lines), lines, lines)


def test_a_large_file_takes_no_memory(tmp_path):
    (tmp_path / "text").write_bytes(b"word " * 40 + b"\n" + (b"x" * 199 + b"\n") * 100_000)
    tracemalloc.start()
    count = sum(1 for _ in LineFile.open(tmp_path / "text"))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert count == 100_001
    assert peak < 8e6


def test_only_real_line_ends_split(tmp_path):
    (tmp_path / "text").write_bytes("a\rb\u2028c\x85d\fe\nf\n".encode())
    assert [clean_line(line) for line in read_lines(tmp_path / "text")] == ["a b c d e", "f"]


def test_latin_1_needs_the_flag(tmp_path):
    (tmp_path / "text").write_bytes("ja\nGröße\n".encode("latin-1"))
    with pytest.raises(InputError, match=r"line 2.*--encoding"):
        read_lines(tmp_path / "text")
    assert read_lines(tmp_path / "text", "latin-1") == ["ja", "Größe"]


def test_sides_may_differ_only_by_blank_lines_at_the_end():
    assert same_length([("a", ["x", ""]), ("b", ["y", "z", "", " "])]) == [["x", ""], ["y", "z"]]
    with pytest.raises(InputError, match="b has 3 lines but a has 1"):
        same_length([("a", ["x"]), ("b", ["y", "", "z"])])


@pytest.mark.parametrize("kind", VOCABULARIES)
def test_decoding_undoes_encoding(kind):
    for line in SENTENCES[:2]:
        encoded = TOKENIZERS[kind].encode(line)
        decoded = TOKENIZERS[kind].decode(encoded.ids)
        assert (decoded.text, decoded.pieces) == (line.lower(), encoded.pieces)


@pytest.mark.parametrize("kind", VOCABULARIES)
def test_offsets_point_into_the_original_line(kind):
    line = unicodedata.normalize("NFD", "  Cafés\t\u200b  &amp; MEN. ")
    sentence = TOKENIZERS[kind].encode(line)
    assert sentence.ids == TOKENIZERS[kind].encode("cafés & men.").ids
    covered = [line[piece.span.start : piece.span.end] for piece in sentence.pieces[:-1]]
    assert "".join(covered) == "Cafe\u0301s&amp;MEN."


@given(st.text(max_size=30) | st.text("aİe\u0301 .'&;▁\u200bDOTMULI", max_size=30))
def test_any_text_gives_ordered_pieces_and_no_special_id(line):
    for each in TOKENIZERS.values():
        sentence = each.encode(line)
        assert each.numbered(line, each.splitter.words(line)) == [
            (p.id, p.word) for p in sentence.pieces
        ]
        assert all(index >= UNKNOWN_ID for index in sentence.ids[:-1])
        edges = [edge for piece in sentence.pieces for edge in piece.span[1:]]
        assert [0, *edges, len(line)] == sorted([0, *edges, len(line)])


@pytest.mark.parametrize("kind", VOCABULARIES)
def test_the_names_of_special_tokens_are_ordinary_text(kind, tmp_path):
    original = tokenizer(kind, tokenized=True)
    loaded = Tokenizer.load(tmp_path, "side", original.save(tmp_path, "side"))
    ids = loaded.encode("</s> <pad>").ids
    assert ids == original.encode("</s> <pad>").ids
    assert ids.count(END_ID) == 1
    assert min(ids[:-1]) >= UNKNOWN_ID


def test_text_with_moses_escapes_is_not_tokenised_again():
    splitter = Splitter("en", tokenized=False, lowercase=True)
    assert splitter.words("It's ours.") == splitter.words("it &apos;s ours .")


def test_words_for_links():
    def words(line, mode):
        return [word.text for word in link_words(line, mode)]

    assert words("Oh,  it's\t3.5!", "whitespace") == ["Oh,", "it's", "3.5!"]
    assert words("Oh, it's 3.5 cafe\u0301s!", "auto") == [
        "Oh",
        ",",
        "it's",
        "3.5",
        "cafe\u0301s",
        "!",
    ]
    assert words("你好 e\u0301", "chars") == ["你", "好", "e\u0301"]


@given(st.lists(st.tuples(st.integers(1, 30), st.integers(1, 30)), min_size=1), st.integers(1, 4))
def test_each_epoch_holds_each_pair_once_in_few_shapes(lengths, buckets):
    def schedule():
        return TrainingSchedule(*np.transpose(lengths), tokens=64, buckets=buckets, seed=[0])

    unbroken = schedule()
    size = unbroken.steps_per_epoch
    groups = [unbroken[step] for step in range(2 * size)]
    assert schedule()[2 * size - 1] == groups[-1]
    assert sorted(i for group in groups[size:] for i in group.indices) == list(range(len(lengths)))
    assert len({group.shape for group in groups}) <= buckets
    for indices, (rows, source, target) in groups:
        assert 0 < len(indices) <= rows
        assert all(lengths[i][0] <= source and lengths[i][1] <= target for i in indices)


@given(st.lists(st.integers(1, 12), min_size=1))
def test_buckets_pad_as_little_as_any_others(lengths):
    def padded(bounds):
        return sum(min(bound for bound in bounds if bound >= length) for length in lengths)

    others = ([*pair, max(lengths)] for pair in itertools.combinations(range(13), 2))
    assert padded(_least_padding(np.array(lengths), 3)) == min(map(padded, others))


@given(
    st.lists(st.tuples(*[st.integers(0, 200)] * 2)), st.sampled_from([1, 30, 1000]), st.booleans()
)
def test_inference_batches_hold_each_sentence_once(lengths, passes, dealt):
    groups = inference_groups(lengths, tokens=400, passes=passes, known={}, dealt=dealt)
    assert sorted(i for g in groups for i in g.indices) == [
        i for i, n in enumerate(lengths) if all(n)
    ]
    for indices, (rows, *sizes) in groups:
        assert len(indices) <= rows <= 2 * 400 / max(sizes)
        assert (np.array(lengths)[indices] <= sizes).all()


def test_dealt_batches_come_in_pairs_with_as_much_work_each():
    lengths = [(n, n) for n in range(17, 33)] * 5
    groups = inference_groups(lengths, tokens=1000, passes=1, known={}, dealt=True)
    work = [sum(lengths[index][0] for index in group.indices) for group in groups]
    assert len(work) == 4
    assert max(work) - min(work) < 16


def test_a_batch_of_many_short_sentences_goes_before_one_of_a_few_long_ones():
    lengths = [(16, 16)] * 120 + [(200, 200)] * 4
    groups = inference_groups(lengths, tokens=1000, passes=1, known={}, dealt=True)
    assert [len(group.indices) for group in groups] == [60, 60, 2, 2]


@pytest.mark.parametrize(("stored", "exact"), [(False, 3), (True, 0)])
def test_only_the_first_shapes_of_a_lone_slow_sentence_have_no_padding(stored, exact):
    def shape(*lengths):
        groups = inference_groups(lengths, tokens=1, passes=5000, known=known, stored=stored)
        return groups[0].shape[1:]

    known, sentences = {}, [(n, n + 2) for n in (9, 21, 41, 81)]
    assert [shape(sizes) == sizes for sizes in sentences] == [n < exact for n in range(4)]
    assert shape((21, 23)) == ((24, 24) if stored else (21, 23))
    known = {}
    assert shape((21, 23), (22, 23)) == (24, 24)


def test_costly_work_gets_more_shapes_and_a_long_corpus_no_more():
    random = np.random.default_rng(0)

    def shapes(passes, chunks):
        known, seen = {}, set()
        for _ in range(chunks):
            sources = random.integers(3, 50, 1000)
            lengths = np.stack([sources, sources + random.integers(0, 9, 1000)], 1).tolist()
            seen |= {
                g.shape for g in inference_groups(lengths, tokens=999, passes=passes, known=known)
            }
        return len(seen)

    assert shapes(1, 1) < shapes(30, 1)
    assert shapes(6, 30) <= shapes(6, 1) + 2


def test_single_sentences_share_few_shapes_unless_padding_costs_much():
    def sizes(samples):
        known = {}
        for n in (21, 9, 40, 14, 30, 52, 17):
            inference_groups([(n, n)], tokens=192, passes=samples * n, known=known)
        return sorted(known)

    assert sizes(1) == [(32, 32), (48, 48), (64, 64)]
    assert (16, 16) in sizes(30)
