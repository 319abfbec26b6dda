"""The codes of subword-nmt, against subword-nmt and sacremoses themselves."""

import io

import hypothesis
import pytest
import sacremoses
from hypothesis import strategies as st
from subword_nmt import apply_bpe, learn_bpe

from faithjax.tokenization.byte_pairs import Merges, WordRules, has_escapes
from faithjax.tokenization.pretrained_tokenizer import PretrainedTokenizer
from faithjax.tokenization.pretrained_vocabulary import PretrainedVocabulary
from faithjax.tokenization.splitters import UnicodeSplitter

LINES = [
    "It's a \"well-known\" dog, isn't it?",
    "The dogs & cats (all 3,000) sleep; the doggies don't.",
    "She said: “bananas… aaaa” – and left.",
]


def learnt(text, merges):
    codes = io.StringIO()
    learn_bpe.learn_bpe(io.StringIO(text), codes, merges, min_frequency=1)
    return codes.getvalue()


def tokenizer_of(rules, tokens, lowercase=False):
    pieces = ["<unk>", "</s>", *sorted(set(tokens))]
    vocabulary = PretrainedVocabulary(rules.content(), pieces, [0, 1], 0)
    splitter = UnicodeSplitter("en", False, lowercase, marks=False)
    return PretrainedTokenizer(splitter, vocabulary, 1, end_token=False), pieces


WORDS = st.text("abc", min_size=1, max_size=9)


@hypothesis.given(st.lists(WORDS, min_size=1, max_size=12), WORDS, st.integers(1, 12))
def test_merges_are_those_of_subword_nmt_in_each_form_of_the_codes(corpus, word, merges):
    codes = learnt(" ".join([*corpus, "aaab"]), merges)
    rows = codes.splitlines()[1:]
    old = "\n".join(["a </w>", "b a</w>", *(row.replace("</w>", "") for row in rows)])
    fast = "".join(f"{row} 7\n" for row in rows)
    for ours, theirs in (
        (codes, codes),
        (codes.replace("\n", "\r\n") + "  \n", codes),
        (fast, codes),
        (old, old),
    ):
        expected = apply_bpe.BPE(io.StringIO(theirs)).segment(word)
        assert "@@ ".join(Merges(ours).split(word)) == expected


@pytest.mark.parametrize("merges", [1, 25, 200])
@pytest.mark.parametrize("hyphens", [False, True])
def test_raw_text_gets_the_tokens_of_moses_and_subword_nmt(merges, hyphens):
    normalize, moses = sacremoses.MosesPunctNormalizer("en").normalize, sacremoses.MosesTokenizer()
    words = [moses.tokenize(normalize(line), hyphens, return_str=True) for line in LINES]
    codes = learnt("\n".join(words), merges)
    split = [apply_bpe.BPE(io.StringIO(codes)).segment(line) for line in words]
    tokens = " ".join(split).split()
    raw, pieces = tokenizer_of(WordRules(codes, "en", True, hyphens, escape=True), tokens)
    tokenised, _ = tokenizer_of(WordRules(codes, escape=True), tokens)
    presplit, _ = tokenizer_of(WordRules(escape=True), tokens)
    for line, by_word, expected in zip(LINES, words, split, strict=True):
        ids = [pieces.index(token) for token in expected.split()]
        assert raw.encode(line).ids == tokenised.encode(by_word).ids == ids
        assert presplit.encode(expected).ids == ids
        assert raw.decode(ids).text == sacremoses.MosesDetokenizer().detokenize(by_word.split())
        spans = [piece.span for piece in raw.encode(line).pieces]
        assert all(line[start:end] == text for text, start, end in spans if text.isalnum())
        assert "".join(line[start:end] for _, start, end in spans) == line.replace(" ", "")


@pytest.mark.parametrize(
    "line", ["the dog@@ s sle@@ ep .", "▁the ▁dog s ▁sle ep .", "the dog ￭s sle￭ ep ￭."]
)
def test_text_that_is_split_already_has_its_words_classed_whole(line):
    tokenizer, _ = tokenizer_of(WordRules(), line.split())
    for sentence in tokenizer.encode(line), tokenizer.decode(tokenizer.encode(line).ids):
        assert sentence.text == line
        assert [
            line[piece.span.start : piece.span.end] for piece in sentence.pieces
        ] == line.split()
        assert sentence.words == ["the", "dogs", "sleep", "."]
        assert [piece.word for piece in sentence.pieces] == [0, 1, 1, 2, 2, 3]
    assert tokenizer.vocabulary.piece(sentence.ids[-1]) == (".", True)


def test_a_lower_cased_model_reads_cased_text_and_no_text_is_a_special_token():
    tokenizer, pieces = tokenizer_of(WordRules(), ["izmir", "οδος", "dog"], lowercase=True)
    sentence = tokenizer.encode("İzmir  ΟΔΟΣ </s> Dog")
    assert [pieces[index] for index in sentence.ids] == ["izmir", "οδος", "<unk>", "dog"]
    assert [piece.span[1:] for piece in sentence.pieces] == [(0, 5), (7, 11), (12, 16), (17, 20)]


def test_escapes_are_known_from_the_vocabulary():
    assert has_escapes(["&apos;s", "dog"])
    assert not has_escapes(["&amp;", '"'])
    assert not has_escapes(["dog"])


def test_a_file_of_another_kind_is_no_codes():
    with pytest.raises(ValueError, match="line 3 is no pair"):
        Merges("#version: 0.2\na b\nab\n")
