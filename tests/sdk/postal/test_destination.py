"""Block grouping and the choice of the destination, on given lines."""

import pytest

from tinysight.postal.blocks import group_blocks
from tinysight.postal.code_spans import find_code_spans
from tinysight.postal.country import load_country
from tinysight.postal.destination import locate_code, select_destination
from tinysight.postal.lines import MailLine, Rectangle

PIECE, STAMP = Rectangle(0, 0, 900, 520), Rectangle(790, 20, 880, 130)
SENDER = "Acme Traders/14 Market Road/Nagpur 441303"
RECIPIENT = "Anil Kumar/34, Temple Street/Vellore"


def find_code(*blocks, country="IN", is_truncated=False):
    """Each block is its lines joined by slashes, its left, its top and its font size."""
    rules, lines = load_country(country), []
    for texts, left, top, size in blocks:
        for index, text in enumerate(texts.split("/")):
            y, height = top + 1.8 * size * index, size * (1.25 if set(text) & set("gjpqy") else 1)
            bounds = Rectangle(left, y, left + 0.7 * size * len(text), y + height)
            lines.append(MailLine(text, bounds, tuple(find_code_spans(text, rules)), "\ufffd" not in text))
    block, is_decisive = select_destination(group_blocks(lines, rules), PIECE, STAMP, rules, is_truncated)
    location = locate_code(block, rules) if is_decisive else None
    return location.span.code if location and not location.has_competitor else None


SENDERS = {
    "top left": (SENDER, 25, 25, 13),
    "top left, large": (SENDER, 25, 25, 20),
    "top center": (SENDER, 330, 20, 14),
    "bottom left": (SENDER, 25, 430, 13),
    "with a heading, centered": (f"From:/{SENDER}", 40, 220, 20),
    "with a misread heading": (f"Frem:/{SENDER}", 40, 220, 20),
    "with a wrapped heading": (f"If undelivered please return/to: {SENDER}", 25, 200, 15),
    "directly above": (f"From: {SENDER}", 400, 120, 18),
    "on one line above": (SENDER.replace("/", ", "), 400, 228, 11),
    "on one line at the bottom": (SENDER.replace("/", ", "), 300, 495, 11),
    "short, at the bottom": ("Acme Traders, Nagpur 441303", 400, 460, 15),
    "bottom right": (SENDER, 690, 440, 13),
    "in the postmark": ("NAGPUR/441303", 700, 60, 12),
}


@pytest.mark.parametrize("sender", SENDERS.values(), ids=SENDERS)
def test_destination_is_selected(sender):
    assert find_code(sender, (f"{RECIPIENT} 632604", 400, 250, 18)) == "632604"


@pytest.mark.parametrize("sender", SENDERS.values(), ids=SENDERS)
@pytest.mark.parametrize(
    "destination",
    [RECIPIENT, f"{RECIPIENT} 63\u2588604", "Anil Kumar/Vellore", "/".join(["\ufffd" * 12] * 3), " "],
    ids=["no code", "smudged", "two lines", "another script", "nothing"],
)
def test_sender_is_never_a_fallback(sender, destination):
    assert find_code(sender, (destination, 400, 250, 18)) is None


@pytest.mark.parametrize("ending", ["-\u2588/Acme", "/frem Acme", "/From: Acme"])
def test_sender_that_adjoins_the_destination_is_not_a_fallback(ending):
    assert find_code((f"To: {RECIPIENT}{ending}/14 Market Road/Nagpur 441303", 300, 200, 18)) is None


def test_sender_that_adjoins_a_destination_with_a_cancelled_digit_is_not_a_fallback():
    lines = "An: Familie Berg/Am Markt 88/{} Kassel/Jonas Weber/Berliner Allee 51/15307 Ulm"
    for code in ("81\u258864", "\u25880519"):
        assert find_code((lines.format(code), 300, 200, 18), country="DE") is None


def test_similar_blocks_need_a_heading():
    first, second = (SENDER, 130, 230, 18), (f"{RECIPIENT} 632604", 520, 230, 18)
    assert find_code(first, second) is None
    assert find_code(first, second, ("To,", 490, 190, 18)) == "632604"
    assert find_code(first, second, ("From:", 0, 230, 18)) == "632604"
    assert find_code(first, second, ("From", 520, 170, 18)) == "441303"
    assert find_code(first, second, ("To,", 490, 190, 18), ("To,", 100, 190, 18)) is None


def test_code_in_distant_boxes_completes_only_the_address_above_it():
    boxes = ("6 3 2 6 0 4", 620, 440, 24)
    assert find_code((SENDER, 25, 25, 13), (RECIPIENT, 400, 250, 18), boxes) == "632604"
    sender, boxes = ("From/Acme Traders/Nagpur", 25, 330, 14), ("4 4 1 3 0 3", 25, 450, 20)
    assert find_code(sender, (RECIPIENT, 330, 250, 18), boxes) is None


def test_block_with_two_codes_is_refused_unless_one_is_labeled():
    assert find_code(("Anil Kumar/Hosur 635109/Vellore 632604", 400, 250, 18)) is None
    assert find_code(("Anil Kumar/Hosur 635109/PIN 632604", 400, 250, 18)) == "632604"


@pytest.mark.parametrize("street", ["12345 Broadway", "PO Box 12345", "County Road 12345"])
def test_house_number_is_not_a_zip_code(street):
    assert find_code((f"Jane Porter/{street}/Austin TX 78701", 300, 250, 18), country="US") == "78701"
    assert find_code((f"Jane Porter/{street}/Austin TX", 300, 250, 18), country="US") is None


def test_slogan_does_not_compete_with_the_destination():
    slogan = ("Open now for/exclusive savings!/Offer ends 31 March 2026", 40, 240, 24)
    assert find_code(slogan, (SENDER, 25, 25, 13), (f"{RECIPIENT} 632604", 520, 250, 15)) == "632604"
    assert find_code(slogan, (SENDER, 25, 25, 13), (RECIPIENT, 520, 250, 15)) is None


@pytest.mark.parametrize("ending", ["India", "Tel: 0416 222333"])
def test_address_ends_after_its_code_and_its_country_or_phone(ending):
    assert find_code((f"To: {RECIPIENT} 632604/{ending}/Cotton shirt/Size 40", 300, 200, 18)) == "632604"
    assert find_code((f"To: {RECIPIENT}/{ending}/From: {SENDER}", 300, 200, 18)) is None


def test_box_number_is_refused_if_the_address_may_continue_in_the_next_block():
    start, end = ("To: Jane Porter/PR 29426", 300, 250, 18), ("Austin 967203", 300, 335, 26)
    assert find_code(start, country="US") == "29426"
    assert find_code(start, end, country="US") is None


def test_county_may_follow_an_alphanumeric_code():
    assert (
        find_code(("Jane Porter/2 Oak Road/Leeds LS6 4EY/Yorkshire", 300, 250, 18), country="GB") == "LS6 4EY"
    )


def test_address_label_does_not_mark_the_destination():
    assert find_code((f"Address:/{SENDER}", 25, 25, 13)) is None


def test_heading_ignores_a_huge_detection():
    blocks = ("To:", 330, 250, 14), (f"{RECIPIENT} 632604", 420, 250, 18), ("\ufffd" * 4, 300, 200, 200)
    assert find_code(*blocks) == "632604"


def test_sole_block_of_a_partly_visible_piece_needs_a_heading():
    assert find_code((SENDER, 300, 250, 18), is_truncated=True) is None
    assert find_code((f"To: {SENDER}", 300, 250, 18), is_truncated=True) == "441303"


@pytest.mark.parametrize(
    ("country", "last_lines", "expected"),
    [
        ("DE", "75001 Paris/FRANCE", None),
        ("DE", "75001 Paris, Frankreich", None),
        ("DE", "10115 Berlin/Deutschland", "10115"),
        ("DE", "10115 Berlin, Germany", "10115"),
        ("IN", "Shanghai 200120/China", None),
        ("IN", "Vellore 632604/INDIA", "632604"),
        ("US", "Guadalajara JAL 44100, Mexico", None),
        ("US", "Mexico MO 65265", "65265"),
        ("DE", "24217 Neu Mexiko", "24217"),
    ],
)
def test_code_before_a_foreign_country_is_refused(country, last_lines, expected):
    assert find_code((f"Anna Weber/14 Market Road/{last_lines}", 400, 250, 18), country=country) == expected
