"""Rescoring by the directory and by place names, on given hypotheses."""

import pytest

from tinysight.core.calibration import Calibration
from tinysight.core.results import Box
from tinysight.decoding.decision import decide_scores
from tinysight.decoding.line_output import StringDistribution
from tinysight.postal.country import load_country
from tinysight.postal.directory import parse_directory
from tinysight.postal.postcode import PostcodeScorer

INDIA = load_country("IN")
DIRECTORY = b"""pincode,district,state
560037,BENGALURU URBAN,KARNATAKA
560031,BENGALURU URBAN,KARNATAKA
560090,RAMANAGARA,KARNATAKA
570037,MYSURU,KARNATAKA
360037,RAJKOT,GUJARAT
382010,GANDHINAGAR,GUJARAT
"""


def decide_code(strings, *lines, unreadable_probability=0.0):
    scorer = PostcodeScorer(INDIA, parse_directory(DIRECTORY, "pins.csv", INDIA))
    scores = scorer.score(StringDistribution(strings, 0.0, unreadable_probability), lines, Calibration())
    return decide_scores(scores, 0.9, Box(0, 0, 1, 1))


def get_outcome(*arguments, **keywords):
    reading = decide_code(*arguments, **keywords)
    return reading.text or reading.reason


@pytest.mark.parametrize(
    "line", ["Bengaluru -", "Dist. BENGALURU", "Bengalurn", "Hosur Road, Bengaluru", "Karnataka"]
)
def test_name_settles_a_doubtful_digit(line):
    doubtful = {"360037": 0.6, "560037": 0.4}
    assert get_outcome(doubtful) == "uncertain"
    assert get_outcome(doubtful, line) == "560037"


def test_name_raises_confidence_only_against_other_places():
    strings = {"560037": 0.93, "360037": 0.07}
    assert decide_code(strings, "Bengaluru").confidence > 0.99 > decide_code(strings).confidence
    assert get_outcome({"560037": 0.6, "560031": 0.4}, "Bengaluru") == "uncertain"
    assert get_outcome({"560037": 0.6}, "Bengaluru", unreadable_probability=0.4) == "uncertain"


@pytest.mark.parametrize("line", ["Bengaluru", "Karnataka, India", "Mysuru Karnataka"])
def test_name_never_overturns_a_clear_digit(line):
    assert get_outcome({"360037": 0.99, "560037": 0.01}, line) == "no match"


def test_other_district_of_the_same_state_is_a_conflict():
    assert get_outcome({"570037": 0.99}, "Bengaluru", "Karnataka") == "no match"


@pytest.mark.parametrize(
    "lines",
    [
        ["Bangalore"],
        ["\ufffd"],
        ["Rajkot Road"],
        ["Gandhi Nagar", "Bangalore"],
        ["Ramanagara"],
        ["Mysuru Road", ""],
    ],
)
def test_unlisted_street_or_adjacent_name_changes_nothing(lines):
    strings = {"560037": 0.95, "560031": 0.05}
    assert decide_code(strings, *lines) == decide_code(strings)


def test_improbable_code_is_not_accepted_for_lack_of_listed_competitors():
    assert get_outcome({"560037": 0.1, "5600K7": 0.08}) == "uncertain"


def test_letter_among_digits_counts_as_its_similar_digit():
    assert get_outcome({"S60037": 0.9, "56003/": 0.001}) == "560037"
    assert get_outcome({"56003/": 0.6, "560037": 0.4}) == "uncertain"
    assert get_outcome({"X60037": 0.99}) == "no match"


def test_directory_settles_a_doubtful_digit_but_not_a_clear_one():
    assert get_outcome({"560087": 0.6, "560037": 0.4}) == "560037"
    assert get_outcome({"560087": 0.99, "560037": 0.01}) == "no match"
