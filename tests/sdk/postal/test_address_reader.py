"""`AddressReader` with the bundled models, on large and clearly printed synthetic mail."""

import json
import pickle
from dataclasses import replace
from random import Random

import cv2
import numpy as np
import pytest
from synthetic_mail.addresses import CODE, Address
from synthetic_mail.belt import Envelope, interpolate_positions, render_belt
from synthetic_mail.canvas import Canvas, Fonts, Style
from synthetic_mail.layouts import HELD_OUT_LAYOUTS, TUNING_LAYOUTS
from synthetic_mail.pieces import FRAME_SIZE, Kind, MailGenerator, photograph_piece

import tinysight
from support.dependencies import require_dependency
from tinysight.annotate import ADDRESS_LINE_COLOR, annotate, find_covering_font
from tinysight.model import open_model
from tinysight.postal.country import load_country
from tinysight.postal.piece_reader import PieceReader
from tinysight.tracking import Tracker

SENDER = Address(["Acme Traders", "14 Market Road", f"Nagpur {CODE}"], "440023")
DESTINATION = Address(["Anand Kumar", "34 Temple Street", f"Mysuru {CODE}"], "570023")


@pytest.fixture(scope="module")
def sorter():
    return create_sorter("IN")


def create_sorter(*arguments):
    """The low threshold makes the acceptances independent of calibration, and the refusals stricter."""
    return tinysight.AddressReader(*arguments, threshold=0.6)


def draw_piece(destination=DESTINATION, code_form="plain", sender=SENDER):
    canvas = Canvas((900, 520), (240, 235, 220), Fonts(), Random(0))
    canvas.draw_stamp(sender.code)
    canvas.draw_address(sender, Style(None), (0.03, 0.05, 0.5, 0.35), 16)
    canvas.draw_address(destination, Style(None, code_form=code_form), (0.33, 0.46, 0.97, 0.95), 24)
    return np.array(canvas.image)


def render_video(images, *waypoints, spacing=1150):
    envelopes = [Envelope(image, index * spacing) for index, image in enumerate(images)]
    return render_belt(envelopes, interpolate_positions(waypoints, 170), size=FRAME_SIZE)


def get_outcomes(readings):
    return [reading.text or reading.reason for reading in readings]


@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
def test_destination_is_read_and_located_at_each_rotation(sorter, rotation):
    frame = photograph_piece(draw_piece(), rotation, 1)
    reading = sorter.read(frame)
    assert (reading.text, reading.model_id) == (DESTINATION.code, sorter.model_id)
    assert reading.angle == pytest.approx(rotation, abs=9)
    assert "".join(character.text for character in reading.characters) == DESTINATION.code
    assert len(reading.address.lines) == 3 and "Temple" in reading.address.lines[1].text
    x, y, width, height, _ = reading.box
    block = reading.address.box
    assert (
        block.x < x + width / 2 < block.x + block.width and block.y < y + height / 2 < block.y + block.height
    )
    frame[y : y + height, x : x + width] = np.median(frame[y : y + height, x : x + width], axis=(0, 1))
    assert not sorter.read(frame).accepted


@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
@pytest.mark.parametrize("code_form", ["smudged", "cancelled", "absent"])
def test_piece_without_a_legible_code_is_refused(sorter, code_form, rotation):
    reading = sorter.read(photograph_piece(draw_piece(code_form=code_form), rotation, 2))
    assert not reading.accepted
    assert SENDER.code not in [candidate.text for candidate in reading.candidates]
    assert "Temple" in reading.address.lines[1].text


@pytest.mark.parametrize("seed", range(len(TUNING_LAYOUTS + HELD_OUT_LAYOUTS)))
def test_no_layout_without_a_code_is_accepted(sorter, seed):
    piece = MailGenerator(layouts=TUNING_LAYOUTS + HELD_OUT_LAYOUTS).generate_piece(
        Kind("IN", None, "absent"), seed
    )
    assert sorter.read(photograph_piece(piece.image, 90 * (seed % 4), seed)).text is None


@pytest.mark.parametrize(
    ("country", "street", "town", "code"),
    [
        ("US", "23045 Ventura Blvd", f"Austin, TX {CODE}", "78704"),
        ("US", "PO Box 23045", f"Austin, TX {CODE}", "78704-2345"),
        ("GB", "24 High Street", CODE, "MK42 7AT"),
        ("CA", "24 King Street", CODE, "M4A 2T7"),
        ("DE", "Postfach 23045", f"{CODE} Berlin", "12437"),
    ],
)
def test_each_country_is_read(country, street, town, code):
    image = draw_piece(
        Address(["Jane Porter", street, town], code), sender=Address(["Acme", "2 Oak Road", town], code[::-1])
    )
    assert create_sorter(country).read(photograph_piece(image, 0, 3)).text == code


def test_number_model_settles_a_doubtful_code_but_never_selects_one():
    def read_piece(number_threshold, image):
        models = (
            open_model("latin-text", threshold=1.0),
            open_model("latin-number", threshold=number_threshold),
        )
        frame = cv2.cvtColor(photograph_piece(image, 0, 3), cv2.COLOR_BGR2GRAY)
        return PieceReader(models, load_country("IN"), None, (0,)).read(frame, (0, 0))

    street_number_only = Address(["Anand Kumar", "Plot 570023, Temple Street", "Mysuru"], "")
    readings = read_piece(1.0, draw_piece()), read_piece(0.6, draw_piece())
    assert get_outcomes(readings) == ["uncertain", DESTINATION.code]
    assert get_outcomes([read_piece(0.6, draw_piece(street_number_only))]) == ["no match"]


def test_code_is_refused_if_number_model_reads_another():
    text_model, number_model = (open_model(name, threshold=0.6) for name in ("latin-text", "latin-number"))
    swapped_labels = tuple("".join(number_model.card.labels).translate(str.maketrans("23", "32")))
    dissenter = replace(number_model, card=replace(number_model.card, labels=swapped_labels))
    frame = cv2.cvtColor(photograph_piece(draw_piece(), 0, 3), cv2.COLOR_BGR2GRAY)
    reading = PieceReader((text_model, dissenter), load_country("IN"), None, (0,)).read(frame, (0, 0))
    assert (reading.reason, reading.candidates[0].text) == ("ambiguous", DESTINATION.code)


def test_code_in_boxes_is_read(sorter):
    image = draw_piece(Address(["Anand Kumar", "Mysuru", CODE], "570023"), "boxes")
    assert sorter.read(photograph_piece(image, 0, 4)).text == "570023"


def test_kannada_numerals_are_read_as_ascii(sorter):
    canvas = Canvas((900, 520), (240, 235, 220), Fonts(), Random(0))
    canvas.draw_address(SENDER, Style(None), (0.03, 0.05, 0.5, 0.35), 16)
    canvas.draw_address(Address(DESTINATION.lines[:2], ""), Style(None), (0.33, 0.4, 0.97, 0.95), 26)
    font = find_covering_font(frozenset("೫೭೦೪೮"))
    require_dependency(font, "fonts-noto-core")
    canvas.draw_address(Address(["೫೭೦೦೪೮"], ""), Style(font), (0.33, 0.6, 0.97, 0.95), 34)
    assert sorter.read(photograph_piece(np.array(canvas.image), 0, 5)).text == "570048"


def test_directory_refuses_an_unlisted_code_and_a_conflicting_town(tmp_path):
    frame, path = photograph_piece(draw_piece(), 0, 6), tmp_path / "pins.csv"
    for rows, expected in (
        ("570023,MYSURU\n", "570023"),
        ("440023,NAGPUR\n", "no match"),
        ("570023,HASSAN\n571101,MYSURU\n", "no match"),
    ):
        path.write_text(f"pincode,district\n{rows}")
        assert get_outcomes([create_sorter("IN", path).read(frame)]) == [expected]


def test_piece_may_fill_the_frame_or_lie_on_a_light_background(sorter):
    image = draw_piece()
    on_white = cv2.copyMakeBorder(image // 2, 80, 80, 150, 150, cv2.BORDER_CONSTANT, value=(245, 245, 245))
    assert get_outcomes(map(sorter.read, (image, on_white))) == [DESTINATION.code] * 2


def test_frames_without_one_whole_piece_are_refused(sorter):
    frame = photograph_piece(draw_piece(), 0, 7)
    only_sender = sorter.read(frame, roi=(0, 0, 620, 320))
    images = np.full_like(frame, 40), np.zeros((1, 1), np.uint8), np.hstack((frame, frame))
    assert get_outcomes([only_sender, *map(sorter.read, images)]) == [
        "cut off",
        "blank",
        "blank",
        "ambiguous",
    ]


def test_boxes_are_relative_to_the_whole_image(sorter):
    frame = photograph_piece(draw_piece(), 0, 8)
    expected = sorter.read(frame)
    reading = sorter.read(np.pad(frame, ((30, 0), (50, 0), (0, 0))), roi=(50, 30, *FRAME_SIZE))
    for box, expected_box in ((reading.box, expected.box), (reading.address.box, expected.address.box)):
        assert box == expected_box._replace(x=expected_box.x + 50, y=expected_box.y + 30)


def test_address_is_drawn_and_serialized(sorter):
    frame = photograph_piece(draw_piece(), 0, 9)
    reading = pickle.loads(pickle.dumps(sorter)).read(frame)
    x, y, *_ = reading.address.lines[0].box
    assert tuple(annotate(frame, [reading])[y, x + 5]) == ADDRESS_LINE_COLOR
    assert len(json.loads(json.dumps(reading.to_dict()))["address"]["lines"]) == 3


@pytest.mark.parametrize("options", [{"model": "latin-number"}, {"model": "produce"}, {"rotations": (45,)}])
def test_invalid_option_is_named(options):
    with pytest.raises(tinysight.OptionError, match=next(iter(options))):
        tinysight.AddressReader("IN", **options)


def test_moving_pieces_are_read_in_few_frames(sorter, monkeypatch):
    calls, read = [], sorter.read
    monkeypatch.setattr(
        sorter, "read", lambda *arguments, **keywords: calls.append(1) or read(*arguments, **keywords)
    )
    images = [draw_piece(), draw_piece(code_form="absent"), np.full((520, 900, 3), 230, np.uint8)]
    items = list(Tracker(sorter).track(render_video(images, -1200, 3600)))
    assert get_outcomes(item.reading for item in items) == [DESTINATION.code, "no match", "blank"]
    assert len(calls) <= 3 * len(images)
    assert read(items[0].frame).address.box[:4] == pytest.approx(items[0].reading.address.box[:4], abs=6)
    assert {item.reading.model_id for item in items} == {sorter.model_id}


def test_reversal_and_double_feed(sorter):
    frames = render_video([draw_piece()] * 2, -1200, 1300, -300, 2400)
    assert get_outcomes(sorter.track(frames)) == [DESTINATION.code] * 2
    frames = render_video([draw_piece(), draw_piece() - 30], -1200, 1800, spacing=450)
    assert get_outcomes(sorter.track(frames)) == ["double feed"]


def test_one_accepted_view_does_not_outvote_two_without_a_clear_destination(sorter, monkeypatch):
    accepted = sorter.read(photograph_piece(draw_piece(), 0, 1))
    views = iter([tinysight.Reading(reason="ambiguous"), accepted, tinysight.Reading(reason="double feed")])
    monkeypatch.setattr(sorter, "read", lambda image, roi: next(views))
    assert accepted and get_outcomes(sorter.track(render_video([draw_piece()], -1200, 1200))) == ["ambiguous"]


def test_piece_that_only_enters_is_never_sorted_to_its_sender(sorter):
    assert get_outcomes(sorter.track(render_video([draw_piece()], -1200, -560))) == ["cut off"]


def test_still_pieces_are_told_apart_by_their_text(sorter):
    images = draw_piece(), draw_piece(DESTINATION._replace(code="682445"))
    frames = [frame for image in images for frame in [photograph_piece(image, 0, 10)] * 5]
    assert get_outcomes(sorter.track(frames)) == [DESTINATION.code, "682445"]
    tracker = Tracker(sorter)
    tracker.update(frames[0])
    assert get_outcomes(tracker.in_view) == [DESTINATION.code]
