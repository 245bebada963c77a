"""The kind "text_line", on scripted outputs: ? is other text, # unreadable, $ a symbol, _ a gap."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.fakes import FAKE_PITCH, TEXT_ALPHABET, create_cascade
from tinysight.reader import Reader


def read_numbers(columns, **constraint):
    reader, image, _ = create_cascade(columns, **constraint)
    return [reading.text for reading in reader.read_all(image)]


def read_text(columns, **constraint):
    reader, image, _ = create_cascade(columns, alphabet=TEXT_ALPHABET, **constraint)
    return reader.read(image)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("12.50", ["12.50"]),
        ("1,250.75", ["1,250.75"]),
        ("-5", ["-5"]),
        (".50", [".50"]),
        ("1500.-", ["1500"]),
        ("200/-", ["200"]),
        ("$12$", ["12"]),
        ("-$604", ["-604"]),
        ("215 ?", ["215"]),
        ("560 037", ["560 037"]),
        ("47 1/2", ["47 1/2"]),
        ("235_ __748", ["235", "748"]),
        ("1_ _2_ _3", ["123"]),
        ("12.50 13.75", ["12.50", "13.75"]),
        ("12$34", ["12", "34"]),
        ("$12 $34", ["12", "34"]),
        ("10.-20.-", ["10", "20"]),
        ("12, 34", ["12", "34"]),
        ("? 12, 345 ?", ["12", "345"]),
        ("?.12", ["12"]),
        ("?:560037", ["560037"]),
        ("? -250000", ["-250000"]),
        ("? - 110001", ["110001"]),
        ("? -1250", ["-1250"]),
        ("? ?", []),
    ],
)
def test_a_line_is_split_into_its_numbers(line, expected):
    assert read_numbers(line) == expected


@pytest.mark.parametrize(
    "line",
    [
        "?5538",
        "57?",
        "07?85215",
        "?-4076-?12",
        "?-4076",
        "?-407612",
        "40-?",
        "12#45",
        "#2345",
        "123 ###",
        "12/",
        "1..2",
    ],
)
def test_part_of_a_code_or_of_a_damaged_number_is_never_accepted(line):
    assert read_numbers(line) == [None]


@pytest.mark.parametrize("line", ["?-110001", "? -110001"])
def test_a_constraint_without_a_sign_drops_the_dash_before_a_postcode(line):
    assert read_numbers(line, pattern=r"\d{6}") == ["110001"]


def test_a_constraint_that_allows_a_sign_keeps_it():
    assert read_numbers("? -250000", pattern=r"-?\d+") == ["-250000"]


def test_a_doubtful_space_before_a_number_lowers_its_confidence():
    assert read_numbers(["?", {" ": 0.99, "_": 0.01}, *"5538"]) == ["5538"]
    assert read_numbers(["?", {" ": 0.7, "_": 0.3}, *"5538"]) == [None]


def test_a_letter_that_may_be_a_digit_still_gives_that_candidate():
    reader, image, _ = create_cascade([*"18", {"?": 0.6, "4": 0.4}, "7"])
    reading = reader.read(image)
    assert (reading.reason, reading.candidates[0].text) == ("unknown", "1847")
    assert reading.confidence == pytest.approx(0.4, abs=0.01)


def test_comma_and_point_are_pooled_only_where_they_give_the_same_value():
    mark = {",": 0.6, ".": 0.4}
    assert read_numbers(["8", mark, "1"]) == ["8,1"]
    assert read_numbers(["1", mark, *"250"]) == [None]
    assert read_numbers(["1", mark, *"25,000"]) == [None]
    assert read_numbers(["8", mark, "1"], pattern=r"\d\.\d") == ["8.1"]


def test_a_constraint_keeps_the_space_before_a_fraction():
    assert read_numbers("47 1/2", pattern=r"\d+ \d/\d") == ["47 1/2"]


def test_a_damaged_number_competes_with_one_that_matches_the_pattern():
    reader, image, _ = create_cascade("560037 ? 110#1", pattern=r"\d{6}")
    assert reader.read(image).reason == "ambiguous"


def test_only_a_doubtful_line_reaches_the_refiner_and_the_refiner_decides():
    reader, image, refiner = create_cascade("1234", "7777")
    assert (reader.read(image).text, refiner.call_count) == ("1234", 0)
    reader, image, refiner = create_cascade([*"123", {"4": 0.6, "9": 0.4}], "1239")
    assert reader.read(image).text == "1239"
    assert refiner.call_count > 0


def test_a_model_without_a_refiner_runs_its_main_network_again():
    reader, image, _ = create_cascade([*"123", {"4": 0.6, "9": 0.4}])
    model = replace(reader._models[0], refiner=None)
    assert Reader([model]).read(image).candidates[0].text == "1234"
    assert model.runtime.call_count > 1


@pytest.mark.parametrize(("unreadable", "call_count"), [(0.0001, 0), (0.02, 2)])
def test_a_trace_of_damage_sends_a_clear_number_to_the_second_pass(unreadable, call_count):
    columns = [*"12", {"3": 1 - unreadable, "#": unreadable}]
    reader, image, refiner = create_cascade(columns)
    assert (reader.read(image).text, refiner.call_count) == ("123", call_count)


def test_characters_spell_the_text_with_their_own_confidences_and_boxes():
    reader, image, _ = create_cascade(["$", "1", {"2": 0.7, "7": 0.3}, *".50"])
    frame = np.pad(image, ((50, 0), (100, 0)))
    reading = reader.read(frame, roi=(100, 50, *image.shape[::-1]))
    assert "".join(character.text for character in reading.characters) == "12.50"
    assert [character.confidence for character in reading.characters] == pytest.approx(
        [1, 0.7, 1, 1, 1], abs=0.01
    )
    centers = [character.box.x + character.box.width / 2 for character in reading.characters]
    assert centers == pytest.approx(100 + FAKE_PITCH * np.arange(2.5, 7), abs=3)
    assert all(50 <= character.box.y < 60 for character in reading.characters)
    assert reading.to_dict()["characters"][0]["box"] == reading.characters[0].box._asdict()


def test_a_text_line_keeps_its_spaces():
    reading = read_text("Flat 12, Main Road")
    assert reading.text == "".join(character.text for character in reading.characters) == "Flat 12, Main Road"


@pytest.mark.parametrize(
    ("line", "constraint", "expected"),
    [
        ("Item EE123456785IN sent", {"pattern": r"[A-Z]{2}\d{9}[A-Z]{2}"}, "EE123456785IN"),
        ("EE 123 456 785 IN", {"pattern": r"[A-Z]{2}\d{9}[A-Z]{2}"}, "EE123456785IN"),
        ("London SW1A 1AA.", {"pattern": r"[A-Z]{2}\d[A-Z] \d[A-Z]{2}"}, "SW1A 1AA"),
        ("PIN:560037", {"pattern": r"\d{6}"}, "560037"),
        ("Tel 560 037", {"pattern": r"\d+"}, "560037"),
        ("To New Delhi, India", {"lexicon": ["New Delhi", "Delhi"]}, "New Delhi"),
        ("C0DE 1O5", {"pattern": r"[A-Z]{4}\d{3}"}, "CODE105"),
        ("X560037", {"pattern": r"\d{6}"}, None),
        ("5600371", {"pattern": r"\d{6}"}, None),
        ("560037 or 110001", {"pattern": r"\d{6}"}, None),
        ("No 1234", {"pattern": r"[A-Z0-9]{6}"}, None),
        ("Rs .50", {"pattern": r"\d+"}, None),
        ("Box 12__ __560037", {"pattern": r"\d{6,}"}, "560037"),
        ("ab .", {"pattern": r"\d*"}, None),
        ("a$b", {}, None),
        ("OO", {"pattern": r"\d\d"}, None),
    ],
)
def test_a_constraint_selects_one_run_of_whole_words(line, constraint, expected):
    assert read_text(line, **constraint).text == expected


def test_a_lexicon_with_both_spellings_does_not_settle_o_against_zero():
    assert read_text(["A", {"O": 0.55, "0": 0.45}, "1"], lexicon=["AO1", "A01"]).reason == "uncertain"


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.text("0127.,-/: $?#_", min_size=1, max_size=12), st.sampled_from([None, r"\d{2,3}"]), st.booleans())
def test_any_output_decodes_and_only_its_own_digits_are_accepted(line, pattern, reads_text):
    alphabet = {"alphabet": TEXT_ALPHABET} if reads_text else {}
    reader, image, _ = create_cascade(line, pattern=pattern, **alphabet)
    for reading in [reader.read(image), *reader.read_all(image)]:
        if reading.accepted:
            assert (reading.digits or "") in "".join(char for char in line if char in "0127?#")
            assert "".join(character.text for character in reading.characters) == reading.text


def test_a_pattern_does_not_discount_the_numbers_that_the_search_pruned():
    columns = [{digit: 0.98, **dict.fromkeys("56789", 0.004)} for digit in "123412"]
    reader, image, _ = create_cascade(columns)
    assert reader.read(image, pattern=r"\d{6}").confidence < 0.9


def test_a_pattern_does_not_make_an_improbable_code_certain():
    columns = [{character: 0.9, **dict.fromkeys(TEXT_ALPHABET[10:60], 0.002)} for character in "123412"]
    reader, image, _ = create_cascade(columns, alphabet=TEXT_ALPHABET)
    reading = reader.read(image, pattern="[0-9A-Za-z]{6}")
    assert reading.candidates[0].text == "123412" and reading.confidence < 0.95
