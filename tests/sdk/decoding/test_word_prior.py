"""The word prior ranks doubtful spellings, and never makes a reading more confident."""

import cv2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tinysight
from support.images import render_text_line
from tinysight.decoding.word_prior import WordPrior
from tinysight.formats.container import embed_card
from tinysight.model import WORD_LIST_ATTACHMENT, find_model

WORDS = [
    "government",
    "because",
    "letter",
    "morning",
    "yesterday",
    "people",
    "number",
    "window",
    "garden",
    "street",
    "evening",
]


@pytest.fixture(scope="module")
def prior():
    return WordPrior(find_model("latin-text").attachments[WORD_LIST_ATTACHMENT])


@pytest.fixture(scope="module")
def reader_without_prior(tmp_path_factory):
    file, path = find_model("latin-text"), tmp_path_factory.mktemp("model") / "plain.tflite"
    path.write_bytes(embed_card(file.content, file.format, file.card, attachments={}))
    return tinysight.load(path)


def render_blurred_word(word):
    return cv2.GaussianBlur(render_text_line(word, 24), (0, 0), 2.2)


@pytest.mark.parametrize(
    ("misread", "word"), [("hcuse", "house"), ("Lcndon,", "London,"), ("rnaison", "maison")]
)
def test_listed_word_outranks_a_more_probable_misreading(prior, misread, word):
    assert prior.rank_hypotheses([(misread, 0.5), (word, 0.2)])[0] == (word, 0.2)


def test_unlisted_word_is_ranked_by_its_letter_sequences(prior):
    assert prior.rank_hypotheses([("blcrping", 0.4), ("blorping", 0.3)])[0][0] == "blorping"


@pytest.mark.parametrize("hypothesis", [("hcuse", 0.85), ("5538", 0.3), ("MXAB-40", 0.3), ("?", 0.0)])
def test_clear_words_and_codes_are_left_alone(hypothesis):
    assert not WordPrior.applies_to([hypothesis])


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.dictionaries(st.text("aeht0O.-€", min_size=1, max_size=9), st.floats(0, 0.2), min_size=1, max_size=5)
)
def test_ranking_keeps_every_text_and_raises_no_probability(prior, probabilities):
    ranked = prior.rank_hypotheses(list(probabilities.items()))
    assert sorted(text for text, _ in ranked) == sorted(probabilities)
    assert all(0 <= probability <= probabilities[text] for text, probability in ranked)
    assert [p for _, p in ranked] == sorted((p for _, p in ranked), reverse=True)


@pytest.mark.parametrize("word_list", [b"\xff\x00", b"123"])
def test_list_without_words_still_ranks(word_list):
    assert WordPrior(word_list).rank_hypotheses([("ab", 0.5), ("ba", 0.1)])[0] == ("ab", 0.5)


def test_prior_corrects_blurred_words_and_accepts_no_more(reader_without_prior):
    images = list(map(render_blurred_word, WORDS))
    ranked, plain = (
        reader.read_batch(images) for reader in (tinysight.load("latin-text"), reader_without_prior)
    )
    ranked_count, plain_count = (
        sum(reading.candidates[0].text == word for reading, word in zip(readings, WORDS, strict=True))
        for readings in (ranked, plain)
    )
    assert ranked_count > plain_count
    assert [reading.text for reading in ranked] == [reading.text for reading in plain]


def test_prior_does_not_apply_under_a_pattern(reader_without_prior):
    for image in map(render_blurred_word, WORDS[:4]):
        expected = reader_without_prior.read(image, pattern="[a-z]+").candidates
        assert tinysight.load("latin-text").read(image, pattern="[a-z]+").candidates == expected
