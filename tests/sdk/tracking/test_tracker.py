"""Tracking, on synthetic videos read by the bundled models."""

import gc
import tracemalloc
from itertools import chain, count, islice, repeat
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from envelopes import BELT_GRAY, draw_envelope, generate_belt_frames, write_video
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageFont

import tinysight
from support.processes import run_python
from tinysight import Box, CameraError, Candidate, OptionError, Reading
from tinysight.tracking import Tracker
from tinysight.tracking.voting import vote_on_readings

PIN_PATTERN = r"\d{6}"
CODE_A, CODE_B, CODE_C = "560037", "400253", "682024"
FRAME_SIZE = (800, 480)


@pytest.fixture(scope="module")
def reader():
    return tinysight.load("latin-number")


def track_outcomes(reader, frames, pattern=PIN_PATTERN, **options):
    return [reading.text or reading.reason for reading in reader.track(frames, pattern=pattern, **options)]


def draw_gray_envelope(code, seed=0):
    return cv2.cvtColor(draw_envelope(code, np.random.default_rng(seed), (560, 330)), cv2.COLOR_BGR2GRAY)


def draw_slip(text, size=(480, 300), height=48, background=235):
    image = Image.new("L", size, background)
    ImageDraw.Draw(image).text(
        (size[0] / 2, size[1] / 2), text, 30, ImageFont.load_default(height), anchor="mm"
    )
    return np.asarray(image)


def paste_sheet(frame, sheet, x, y):
    """Paste `sheet` with its center at (x, y) relative to the center of `frame`."""
    left = round(x + (frame.shape[1] - sheet.shape[1]) / 2)
    top = round(y + (frame.shape[0] - sheet.shape[0]) / 2)
    target = frame[max(top, 0) : max(top + sheet.shape[0], 0), max(left, 0) : max(left + sheet.shape[1], 0)]
    target[:] = sheet[max(-top, 0) :, max(-left, 0) :][: target.shape[0], : target.shape[1]]
    return frame


def simulate_conveyor(
    sheets, frames_per_item=10, direction=(-1, 0), gap=900, background=BELT_GRAY, size=FRAME_SIZE
):
    """Yield frames of sheets that are `gap` pixels apart, each in view for about `frames_per_item` frames."""
    axis = 0 if direction[0] else 1
    length = sheets[0].shape[1 - axis]
    crossing_distance = size[axis] + length
    for distance in np.arange(
        0, crossing_distance + (len(sheets) - 1) * (length + gap), crossing_distance / (frames_per_item + 0.3)
    ):
        frame = np.full(size[::-1], background, np.uint8)
        for index, sheet in enumerate(sheets):
            paste_sheet(
                frame,
                sheet,
                *np.multiply(direction, distance - crossing_distance / 2 - index * (length + gap)),
            )
        yield frame


def add_noise(frames, sigma=4):
    rng = np.random.default_rng(0)
    for frame in frames:
        yield (frame + sigma * rng.standard_normal(frame.shape, np.float32)).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize("direction", [(-1, 0), (1, 0), (0, 1), (0, -1), (1, 0.3)])
@pytest.mark.parametrize("gap", [30, 900])
def test_each_envelope_yields_one_reading_in_order(reader, direction, gap):
    sheets = [draw_gray_envelope(code, seed) for seed, code in enumerate([CODE_A, CODE_B, CODE_B, CODE_C])]
    outcomes = track_outcomes(reader, simulate_conveyor(sheets, 7, direction, gap))
    assert outcomes == [CODE_A, CODE_B, CODE_B, CODE_C]


@pytest.mark.parametrize("frames_per_item", [3, 4, 100])
@pytest.mark.parametrize("gap", [40, 700])
def test_tracking_works_at_any_speed(reader, frames_per_item, gap):
    sheets = [draw_gray_envelope(CODE_A, 1), draw_gray_envelope(CODE_A, 2)]
    assert track_outcomes(reader, simulate_conveyor(sheets, frames_per_item, gap=gap)) == [CODE_A, CODE_A]


@pytest.mark.parametrize("frames_per_item", [3, 5, 12])
def test_tilted_envelopes_with_the_same_code_are_separate_items(reader, frames_per_item):
    outcomes = track_outcomes(
        reader, generate_belt_frames([CODE_A, CODE_A, CODE_B], (960, 540), frames_per_item=frames_per_item)
    )
    assert outcomes == [CODE_A, CODE_A, CODE_B]


@pytest.mark.parametrize("gap", [30, 780])
def test_identical_envelopes_are_separate_items(reader, gap):
    outcomes = track_outcomes(reader, simulate_conveyor([draw_gray_envelope(CODE_A)] * 3, 8, gap=gap))
    assert outcomes == [CODE_A, CODE_A, CODE_A]


def test_envelopes_with_similar_exit_frames_stay_in_order(reader):
    sheets = [draw_gray_envelope(code, seed) for seed, code in enumerate([CODE_A, CODE_A, CODE_B, CODE_C])]
    assert track_outcomes(reader, simulate_conveyor(sheets, 5, gap=200)) == [CODE_A, CODE_A, CODE_B, CODE_C]


@pytest.mark.parametrize("stop_index", [2, 5, 8])
def test_conveyor_stop_does_not_split_an_item(reader, stop_index):
    frames = list(simulate_conveyor([draw_gray_envelope(CODE_A), draw_gray_envelope(CODE_B, 1)], gap=60))
    frames[stop_index:stop_index] = add_noise([frames[stop_index]] * 12)
    assert track_outcomes(reader, frames) == [CODE_A, CODE_B]


def test_refused_items_have_the_expected_reason(reader):
    two_codes = draw_gray_envelope(CODE_A, 3)
    two_codes[20:80, 30:270] = draw_slip(CODE_B, (240, 60), 30, int(two_codes[0, 0]))
    sheets = [
        np.full((330, 560), 225, np.uint8),
        draw_slip("With best wishes", (560, 330), 34),
        draw_gray_envelope("4025", 1),
        draw_gray_envelope(CODE_A, 2)[::-1, ::-1],
        two_codes,
        draw_gray_envelope(CODE_C),
    ]
    outcomes = track_outcomes(reader, simulate_conveyor(sheets, gap=80))
    assert outcomes == ["blank", "unknown", "no match", "upside down", "ambiguous", CODE_C]


def test_two_numbers_never_in_the_same_frame_are_ambiguous(reader):
    long_sheet = np.hstack([draw_slip(CODE_A, (700, 300)), draw_slip(CODE_B, (700, 300))])
    assert track_outcomes(reader, simulate_conveyor([long_sheet], 16, size=(640, 480))) == ["ambiguous"]


def test_envelope_larger_than_the_frame_is_one_item(reader):
    outcomes = track_outcomes(
        reader, simulate_conveyor([draw_slip(CODE_A, (2000, 480))], 30, size=(480, 320))
    )
    assert outcomes == [CODE_A]


def test_empty_scenes_yield_no_item(reader):
    y, x = np.mgrid[:240, :400]
    highlight = np.exp(-((x - 200) ** 2 + (y - 120) ** 2) / 2e4)
    texture = cv2.GaussianBlur(np.random.default_rng(0).uniform(0, 110, (240, 400)), (0, 0), 1.5)
    scenes = chain(
        (np.full((240, 400), level) for level in range(0, 256, 16)),
        (30 + level * np.roll(highlight, level // 4, 1) for level in range(0, 200, 20)),
        (np.roll(texture, 25 * step, 1) for step in range(10)),
    )
    assert track_outcomes(reader, add_noise(scenes, 6)) == []
    assert track_outcomes(reader, []) == []


CORRUPTIONS = {
    "blurred": lambda frame, misread_frame: cv2.blur(frame, (25, 3)),
    "defocused": lambda frame, misread_frame: cv2.GaussianBlur(frame, (0, 0), 7),
    "black": lambda frame, misread_frame: np.zeros_like(frame),
    "white": lambda frame, misread_frame: np.full_like(frame, 235),
    "misread": lambda frame, misread_frame: misread_frame,
    "dropped": lambda frame, misread_frame: None,
}


@pytest.mark.parametrize("corrupt", CORRUPTIONS.values(), ids=CORRUPTIONS)
@pytest.mark.parametrize(
    "generate_frames",
    [lambda code: simulate_conveyor([draw_gray_envelope(code)], 16), lambda code: [draw_slip(code)] * 14],
)
def test_two_corrupted_frames_do_not_change_the_result(reader, generate_frames, corrupt):
    frames, misread_frames = list(generate_frames(CODE_A)), list(generate_frames("560087"))
    frames[7:9] = map(corrupt, frames[7:9], misread_frames[7:9])
    assert track_outcomes(reader, [frame for frame in frames if frame is not None]) == [CODE_A]


@pytest.mark.parametrize("size", [(480, 300), (220, 60)])
def test_consecutive_static_slips_are_separate_items(reader, size):
    texts = [CODE_A, "560087", CODE_B, "Thanks", "4025", CODE_C]
    frames = chain.from_iterable([draw_slip(text, size)] * 4 for text in texts)
    outcomes = track_outcomes(reader, add_noise(frames))
    assert outcomes == [CODE_A, "560087", CODE_B, "unknown", "no match", CODE_C]
    outcomes = track_outcomes(reader, [draw_slip(text, size) for text in (CODE_A, CODE_B, CODE_C)])
    assert outcomes == [CODE_A, CODE_B, CODE_C]
    outcomes = track_outcomes(reader, ([draw_slip(CODE_A, size)] * 4 + [draw_slip("", size)] * 3) * 2)
    assert outcomes == [CODE_A, CODE_A]


def test_consecutive_static_envelopes_are_separate_items(reader):
    sheets = [
        draw_gray_envelope(CODE_A),
        draw_gray_envelope(CODE_B),
        draw_gray_envelope(None),
        draw_gray_envelope(CODE_C, 1),
    ]
    frames = [
        paste_sheet(np.full(FRAME_SIZE[::-1], BELT_GRAY, np.uint8), sheet, 0, 0)
        for sheet in sheets
        for _ in range(4)
    ]
    assert track_outcomes(reader, frames) == [CODE_A, CODE_B, "no match", CODE_C]


def test_blurred_leading_and_trailing_frames_are_not_items(reader):
    sharp = draw_slip(CODE_A)
    blurred = cv2.GaussianBlur(sharp, (0, 0), 6)
    assert track_outcomes(reader, [blurred] * 2 + [sharp] * 5 + [blurred] * 2) == [CODE_A]


def test_hand_held_cards_are_tracked_on_a_cluttered_background(reader):
    rng = np.random.default_rng(0)
    background = cv2.resize(
        rng.integers(30, 170, (6, 8), np.uint8), (640, 480), interpolation=cv2.INTER_NEAREST
    )

    def simulate_hand_held_card(code):
        card = paste_sheet(np.zeros_like(background), draw_slip(code, (340, 200), 44), 0, 0)
        for offset_y in (330, 200, 90, *[0] * 10, 90, 200, 330):
            transform = cv2.getRotationMatrix2D((320, 240), rng.uniform(-3, 3), rng.uniform(0.96, 1.04))
            transform[:, 2] += rng.uniform(-12, 12, 2) + np.array((0, offset_y))
            mask = cv2.warpAffine(np.sign(card), transform, (640, 480), flags=cv2.INTER_NEAREST)
            yield np.where(mask, cv2.warpAffine(card, transform, (640, 480)), background)
        yield from [background] * 4

    assert track_outcomes(
        reader,
        chain(
            [background] * 4,
            simulate_hand_held_card(CODE_A),
            simulate_hand_held_card(CODE_A),
            simulate_hand_held_card(CODE_B),
        ),
    ) == [CODE_A, CODE_A, CODE_B]


@pytest.mark.parametrize("size", [(640, 360), (420, 90)])
def test_numbers_moving_on_a_plain_background_are_tracked(reader, size):
    sheets = [draw_slip(text, (240, 80)) for text in (CODE_A, CODE_A, CODE_B)]
    outcomes = track_outcomes(
        reader, simulate_conveyor(sheets, 16, gap=size[0] - 160, background=235, size=size), None
    )
    assert outcomes == [CODE_A, CODE_A, CODE_B]


@pytest.mark.parametrize("text", ["5600372", "560037 24", "42 560037"])
@pytest.mark.parametrize("background", [BELT_GRAY, 235])
def test_substring_of_a_longer_number_is_never_accepted(reader, text, background):
    frames = list(
        simulate_conveyor([draw_slip(text, (300, 160))], 60, background=background, size=(480, 280))
    )
    for clip in [frames, *(frames[:end] for end in range(17, 24, 2)), *(frames[-end:] for end in (19, 21))]:
        assert track_outcomes(reader, clip) in (["no match"], ["cut off"])


def test_number_that_is_never_fully_visible_is_cut_off(reader):
    frames = [
        paste_sheet(np.full((280, 480), 235, np.uint8), draw_slip(CODE_A), x, 0) for x in range(290, 180, -12)
    ]
    assert track_outcomes(reader, frames, None) == ["cut off"]


def test_repeated_frames_do_not_raise_confidence(reader):
    frame = cv2.GaussianBlur(draw_slip(CODE_A, (110, 30), 22), (0, 0), 1.3)
    (repeated,) = reader.track([frame] * 60)
    assert repeated.confidence == pytest.approx(reader.read(frame).confidence)
    frames = list(add_noise([frame] * 31, 5))
    (tracked,) = reader.track(frames)
    assert tracked.confidence <= np.percentile(
        [reader.read(noisy_frame).confidence for noisy_frame in frames], 70
    )


def test_alternating_readings_are_refused(reader):
    assert track_outcomes(reader, [draw_slip(CODE_A), draw_slip("560087")] * 6) == ["uncertain"]


def create_reading(text, confidence):
    return Reading(
        (Candidate(text, confidence),), None if confidence >= 0.9 else "uncertain", Box(0, 0, 9, 9)
    )


@settings(derandomize=True, max_examples=150)
@given(
    st.lists(st.tuples(st.sampled_from([CODE_A, CODE_A, CODE_B]), st.floats(0.5, 1)), min_size=1, max_size=20)
)
def test_vote_accepts_only_with_a_majority_of_accepted_frames(frames):
    reading = vote_on_readings([create_reading(*frame) for frame in frames], 0.9)
    winner_confidences = [confidence for text, confidence in frames if text == reading.candidates[0].text]
    assert reading.confidence <= max(winner_confidences)
    assert reading.accepted == (reading.confidence >= 0.9)
    if reading.accepted:
        assert 2 * sum(confidence >= 0.9 for confidence in winner_confidences) > len(frames)


def test_disagreement_lowers_confidence():
    votes = [
        vote_on_readings(
            [create_reading(CODE_A, 0.99)] * (10 - dissent_count)
            + [create_reading(CODE_B, 0.99)] * dissent_count,
            0.9,
        )
        for dissent_count in range(5)
    ]
    confidences = [reading.confidence for reading in votes]
    assert confidences == sorted(set(confidences), reverse=True)
    assert [reading.text for reading in votes] == [CODE_A, CODE_A, CODE_A, None, None]


def test_track_is_lazy_and_has_low_latency(reader):
    frame_counter = count()
    frames = list(simulate_conveyor([draw_gray_envelope(CODE_A)]))
    endless = chain(frames, repeat(frames[0]))
    readings = reader.track(
        (frame for frame, _ in zip(endless, frame_counter, strict=False)), pattern=PIN_PATTERN
    )
    assert next(frame_counter) == 0
    assert next(readings).text == CODE_A
    assert next(frame_counter) <= 1 + len(frames) + 3


def test_memory_is_bounded_for_a_long_track(reader):
    tracker, frames = Tracker(reader), add_noise(repeat(draw_slip(CODE_A, (220, 60))))
    tracemalloc.start()
    try:
        traced_bytes = []
        for _ in range(2):
            assert not any(tracker.update(frame) for frame in islice(frames, 100))
            gc.collect()
            traced_bytes.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert traced_bytes[1] - traced_bytes[0] < 20 * 220 * 60


def test_best_frame_and_box_with_a_roi_and_a_reused_buffer(reader):
    frames = list(simulate_conveyor([draw_gray_envelope(CODE_A), draw_gray_envelope(CODE_B, 1)], gap=50))
    buffer = np.full((560, 900), 255, np.uint8)
    items = list(
        Tracker(reader, roi=(50, 40, *FRAME_SIZE), pattern=PIN_PATTERN).track(
            paste_sheet(buffer, frame, 0, 0) for frame in frames
        )
    )
    assert [item.reading.text for item in items] == [CODE_A, CODE_B]
    assert items[0].first_frame < items[1].first_frame < items[0].last_frame < items[1].last_frame
    for item in items:
        x, y, width, height, _ = item.reading.box
        assert item.frame.shape == (560, 900, 3)
        assert reader.read(item.frame, roi=(x - 6, y - 6, width + 12, height + 12)).text == item.reading.text


def test_camera_failure_propagates_after_the_items_in_view(reader, tmp_path):
    video = tmp_path / "belt.avi"
    write_video(video, [CODE_A, CODE_B], (960, 540), frames_per_item=10)
    with tinysight.Camera(video) as camera:
        assert track_outcomes(reader, camera) == [CODE_A, CODE_B]
    video.write_bytes(video.read_bytes()[: video.stat().st_size * 17 // 20])
    with tinysight.Camera(video) as camera:
        readings = reader.track(camera, pattern=PIN_PATTERN)
        assert [reading.text for reading in islice(readings, 2)] == [CODE_A, CODE_B]
        with pytest.raises(CameraError):
            next(readings)


def test_any_failure_of_the_source_propagates_after_the_items_in_view(reader):
    def generate_frames():
        yield from repeat(draw_slip(CODE_A), 4)
        raise RuntimeError("The driver failed.")

    items = Tracker(reader).track(generate_frames())
    reading = next(items).reading
    assert (reading.text, reading.model_id) == (CODE_A, reader.model_id)
    with pytest.raises(RuntimeError, match="driver"):
        next(items)


def test_damaged_second_code_makes_an_item_ambiguous_as_it_does_a_frame(reader):
    frame = np.vstack([draw_slip(code, (480, 200)) for code in (CODE_A, CODE_B)])
    cv2.circle(frame, (255, 300), 24, 60, -1)
    assert reader.read(frame, pattern=PIN_PATTERN).reason == "ambiguous"
    assert track_outcomes(reader, repeat(frame, 5)) == ["ambiguous"]


def test_glyphs_are_tracked_through_read():
    reader = tinysight.load("kannada-numeral")
    blank = np.full((120, 120), 235, np.uint8)
    zero = cv2.ellipse(blank.copy(), (60, 60), (26, 30), 0, 0, 360, 30, 5, cv2.LINE_AA)
    single_frame_reading = reader.read(zero)
    assert single_frame_reading.digits == "0"
    assert [r.text for r in reader.track(add_noise(([zero] * 4 + [blank] * 3) * 2))] == [
        single_frame_reading.text
    ] * 2


@pytest.mark.parametrize("frames", ["belt.mp4", b"jpeg", draw_slip(CODE_A), np.zeros((9, 9, 3), np.uint8), 0])
def test_single_image_is_rejected_as_frames(reader, frames):
    with pytest.raises(OptionError, match="iterable of images"):
        reader.track(frames)


def test_tracker_needs_only_the_frame_reader_protocol(reader):
    minimal_reader = SimpleNamespace(
        cards=reader.cards, threshold=reader.threshold, read=reader.read, read_all=reader.read_all
    )
    assert [item.reading.text for item in Tracker(minimal_reader).track([draw_slip(CODE_A)] * 3)] == [CODE_A]


def test_tracking_does_not_import_the_reader():
    result = run_python(
        "import sys, tinysight.tracking.face_tracker; assert 'tinysight.reader' not in sys.modules\n"
        "tinysight.Reader; assert 'tinysight.reader' in sys.modules"
    )
    assert result.returncode == 0, result.stderr
