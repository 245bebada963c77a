"""Text line detection on synthetic scenes."""

import cv2
import numpy as np
import pytest
from envelopes import draw_envelope, generate_belt_frames, write_video
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image, ImageDraw, ImageFont

from support.number_scenes import generate_scene
from tinysight.detection.text_lines import detect_text_lines, is_line_crop
from tinysight.errors import ImageError

BACKGROUND, FOREGROUND = 215, 40


def create_page(width=1280, height=960):
    return np.full((height, width), BACKGROUND, np.uint8)


def draw_text(gray, text, x, y, height, gap=0.15, color=FOREGROUND, bold=0):
    """Draw text on the baseline `y`, with `gap` heights between glyphs, and return its bounding box."""
    layer = Image.new("L", gray.shape[::-1])
    font = ImageFont.load_default(1.4 * height)
    for char in text:
        ImageDraw.Draw(layer).text((x, y), char, 255, font, anchor="ls", stroke_width=bold)
        x += font.getlength(char) + gap * height + 2 * bold
    alpha = np.asarray(layer)
    gray[:] = gray + (color - gray.astype(np.float32)) * (alpha / np.float32(255))
    return cv2.boundingRect(alpha)


def simulate_camera(gray, angle=0.0, noise=3.0):
    height, width = gray.shape
    rotation = cv2.getRotationMatrix2D((width / 2, height / 2), angle, 1)
    rotated = cv2.warpAffine(gray, rotation, (width, height), borderMode=cv2.BORDER_REPLICATE)
    shaded = cv2.GaussianBlur(rotated, (0, 0), 0.8) * np.linspace(1, 0.7, width, dtype=np.float32)
    sensor_noise = noise * np.random.default_rng(0).standard_normal(gray.shape, np.float32)
    return np.clip(shaded + sensor_noise, 0, 255).astype(np.uint8)


def assert_lines_detected(gray, *boxes):
    """Assert that the image contains exactly these horizontal lines, in this order."""
    lines = detect_text_lines(gray)
    assert len(lines) == len(boxes)
    for line, box in zip(lines, boxes, strict=True):
        assert line.get_box()[:4] == pytest.approx(box, abs=4 + 0.12 * box[3])
        assert not line.clipped
    return lines


@settings(max_examples=25, derandomize=True, deadline=None)
@given(
    st.text("0123456789", min_size=4, max_size=6),
    st.integers(16, 32),
    st.floats(0, 1.8),
    st.integers(-20, 20),
)
def test_number_is_one_line_at_any_spacing_and_skew(digits, height, gap, angle):
    gray = create_page(640, 480)
    _, _, length, _ = draw_text(gray, digits, 90, 250, height, gap)
    (line,) = detect_text_lines(simulate_camera(gray, angle))
    assert line.angle == pytest.approx(angle, abs=3)
    assert line.length == pytest.approx(length, abs=6)
    assert line.height == pytest.approx(height, abs=5)


@pytest.mark.parametrize("angle", [-20, 0, 13])
def test_adjacent_lines_are_sorted_in_reading_order(angle):
    gray = create_page()
    rows = [("12", 250, 400), ("3456789", 750, 400), ("Jayanagar", 250, 442), ("5600", 250, 484)]
    lengths = [draw_text(gray, text, x, y, 28)[2] for text, x, y in rows]
    assert [line.length for line in detect_text_lines(simulate_camera(gray, angle))] == pytest.approx(
        lengths, abs=8
    )


@pytest.mark.parametrize(("digit", "bold"), [("1", 0), ("7", 0), ("4", 12), ("8", 12)])
def test_large_digit_on_dark_surround_is_one_horizontal_line(digit, bold):
    gray = np.full((960, 1280), 60, np.uint8)
    gray[40:900, 120:1200] = BACKGROUND
    box = draw_text(gray, digit, 450, 700, 450, bold=bold)
    (line,) = assert_lines_detected(simulate_camera(gray), box)
    assert line.angle == 0


@pytest.mark.parametrize(
    "corners",
    [
        [(500, 200), (780, 200), (640, 760)],
        [(500, 200), (800, 200), (800, 760), (500, 760), (500, 200)],
        [(780, 200), (500, 200), (500, 480), (780, 480), (780, 760), (500, 760)],
    ],
    ids=["7", "0", "5"],
)
def test_straight_strokes_are_not_removed_as_ruled_lines(corners):
    points = np.array(corners, np.int32)
    assert_lines_detected(
        simulate_camera(cv2.polylines(create_page(), [points], False, FOREGROUND, 4)),
        cv2.boundingRect(points),
    )


def test_short_misaligned_number_has_zero_angle():
    gray = create_page()
    draw_text(gray, "1", 500, 500, 100)
    draw_text(gray, "7", 600, 475, 100)
    assert [line.angle for line in detect_text_lines(simulate_camera(gray))] == [0]


def test_trailing_dots_and_detached_bar_are_merged_into_line():
    gray = create_page()
    left, top, _, height = draw_text(gray, "6", 400, 500, 80)
    cv2.rectangle(gray, (420, top - 16), (470, top - 10), FOREGROUND, cv2.FILLED)
    for x in (530, 600, 670, 740):
        cv2.circle(gray, (x, 460), 7, FOREGROUND, cv2.FILLED)
    assert_lines_detected(simulate_camera(gray), (left, top - 16, 748 - left, height + 16))


@pytest.mark.parametrize("color", [FOREGROUND, 170])
def test_high_and_low_contrast_text_is_detected_across_shadow(color):
    gray = create_page()
    box = draw_text(gray, "560037", 400, 500, 70, color=color)
    shadow = cv2.fillPoly(
        np.ones(gray.shape, np.float32), [np.array([(0, 0), (800, 0), (400, 960), (0, 960)])], 0.5
    )
    assert_lines_detected(simulate_camera((gray * shadow).astype(np.uint8), noise=2), box)


def test_light_text_is_detected_and_keeps_its_polarity():
    gray = create_page()
    box = draw_text(gray, "80915", 400, 500, 70)
    negative = 255 - simulate_camera(gray)
    (line,) = assert_lines_detected(negative, box)
    strip = line.extract_strip(negative)
    assert line.is_light
    assert np.median(strip) < 100 < 180 < strip.max()


@pytest.mark.parametrize("squared", [False, True])
@pytest.mark.parametrize("angle", [0, 12])
def test_ruling_does_not_join_lines(squared, angle):
    gray = create_page()
    for offset in (0, 1):
        gray[100 + offset : 860 : 44, 100:1180] = 110
        if squared:
            gray[100:860, 100 + offset : 1180 : 44] = 110
    lengths = [draw_text(gray, text, 380, y, 70, gap=0.4)[2] for text, y in (("14072", 420), ("951", 530))]
    lines = detect_text_lines(simulate_camera(gray, angle))
    assert [line.length for line in lines] == pytest.approx(lengths, abs=12)
    assert [line.height for line in lines] == pytest.approx([70, 70], abs=12)


def test_underline_and_frame_are_excluded():
    gray = create_page()
    boxes = [draw_text(gray, "4721", 400, 300, 60), draw_text(gray, "385", 450, 650, 50)]
    cv2.line(gray, (250, 301), (900, 301), FOREGROUND, 3)
    cv2.rectangle(gray, (350, 570), (750, 680), FOREGROUND, 3)
    assert_lines_detected(simulate_camera(gray), *boxes)


def test_boxed_digits_form_one_line():
    gray = create_page()
    for index, digit in enumerate("560037"):
        cv2.rectangle(gray, (400 + 70 * index, 440), (470 + 70 * index, 515), FOREGROUND, 2)
        draw_text(gray, digit, 415 + 70 * index, 500, 46)
    (line,) = detect_text_lines(simulate_camera(gray))
    assert line.get_box()[:4] == pytest.approx((415, 454, 385, 46), abs=5)  # the digits, not their boxes


@pytest.mark.parametrize("noise", [0, 4, 25])
@pytest.mark.parametrize("size", [(1280, 720), (200, 60)])
def test_blank_and_shaded_frames_have_no_lines(noise, size):
    gray = create_page(*size)
    assert detect_text_lines(simulate_camera(gray, noise=noise)) == []
    gray[:, : size[0] // 3] = 90
    assert detect_text_lines(simulate_camera(gray, 10, noise)) == []


def test_speckle_preserves_number_and_adds_few_false_positives():
    gray = create_page()
    box = draw_text(gray, "560037", 400, 500, 70)
    gray[np.random.default_rng(0).random(gray.shape) < 0.01] = 0
    lines = detect_text_lines(gray)
    assert len(lines) <= 3
    assert max(lines, key=lambda line: line.length).get_box()[:4] == pytest.approx(box, abs=20)


def test_number_crossing_image_border_is_clipped():
    gray = create_page()
    left, _, length, _ = draw_text(gray, "560037", 700, 500, 40)
    for edge in range(left + length // 2, left + length, 7):
        assert [line.clipped for line in detect_text_lines(gray[:, :edge])] == [True]


@pytest.mark.parametrize(
    ("text", "height"), [("3", 20), ("1", 40), ("12.50", 40), ("5", 400), ("47", 300), ("560037", 220)]
)
@pytest.mark.parametrize("margin", [0, 4])
def test_tight_crop_is_one_complete_line(text, height, margin):
    gray = create_page(1600, 600)
    x, y, box_width, box_height = draw_text(gray, text, 50, 500, height)
    crop = gray[y - margin : y + box_height + margin, x - margin : x + box_width + margin]
    if not is_line_crop(crop):
        (line,) = detect_text_lines(crop)
        assert not line.clipped
        assert line.length >= 0.9 * box_width  # the strip's margin contains the rest
        assert line.height >= 0.9 * box_height


def test_is_line_crop_requires_one_horizontal_line():
    one, two, tiny = create_page(200, 60), create_page(200, 90), create_page(200, 150)
    draw_text(one, "560037", 8, 45, 30)
    draw_text(two, "560037", 8, 38, 28)
    draw_text(two, "12", 8, 78, 28)
    draw_text(tiny, "560037", 8, 80, 16)
    assert is_line_crop(simulate_camera(one))
    assert is_line_crop(255 - simulate_camera(one))
    assert not is_line_crop(simulate_camera(two))
    assert not is_line_crop(simulate_camera(two, 8))
    assert not is_line_crop(simulate_camera(tiny))
    assert len(detect_text_lines(simulate_camera(two))) == 2


def test_strip_is_deskewed_with_background_margin():
    gray = np.full((720, 1280), 30, np.uint8)
    gray[100:412, 200:1100] = BACKGROUND  # the belt begins inside the margin
    draw_text(gray, "Mysuru", 400, 316, 60)  # and so does the descender of the y
    draw_text(gray, "570001", 400, 400, 60)
    frame = simulate_camera(gray, 9)
    strip = detect_text_lines(frame)[1].extract_strip(frame)
    x, y, box_width, box_height = cv2.boundingRect((strip < 110).astype(np.uint8))
    assert 32 <= box_height <= 41
    assert [x, y, strip.shape[1] - x - box_width, strip.shape[0] - y - box_height] == pytest.approx(
        [box_height / 4] * 4, abs=3
    )


def test_strip_preserves_thin_strokes_of_large_text():
    gray = create_page(4000, 3000)
    cv2.ellipse(gray, (2000, 1500), (400, 700), 0, 0, 360, FOREGROUND, 6)
    (line,) = detect_text_lines(gray)
    strip = line.extract_strip(gray)
    margin = len(strip) // 6 + 1
    assert strip[margin:-margin].min(axis=1).max() < BACKGROUND - 40


def test_strip_interval_maps_to_image_coordinates():
    gray = create_page()
    draw_text(gray, "Pin", 300, 500, 50)
    code = draw_text(gray, "560037", 500, 500, 50)
    (line,) = detect_text_lines(gray)
    columns = (line.extract_strip(gray) < 128).any(axis=0)
    text_columns = np.flatnonzero(columns)
    start = text_columns[np.diff(text_columns).argmax() + 1] / len(columns)
    assert line.get_box(start, 1)[:4] == pytest.approx(code, abs=6)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    arrays(np.uint8, array_shapes(min_dims=2, max_dims=2, max_side=24)),
    st.integers(1, 14),
    st.integers(1, 14),
)
def test_any_image_gives_in_bounds_boxes_and_valid_strips(blocks, y_scale, x_scale):
    gray = blocks.repeat(y_scale, axis=0).repeat(x_scale, axis=1)[::-1]
    for line in detect_text_lines(gray):
        x, y, width, height, _ = line.get_box()
        assert 0 <= x < x + width <= gray.shape[1]
        assert 0 <= y < y + height <= gray.shape[0]
        assert 48 <= len(line.extract_strip(gray)) <= 60


def test_color_image_raises_error_naming_its_shape():
    with pytest.raises(ImageError, match=r"\(9, 9, 3\).*grayscale"):
        detect_text_lines(np.zeros((9, 9, 3), np.uint8))


@pytest.mark.parametrize("seed", range(4))
def test_envelope_on_belt_has_four_lines(seed):
    frames = generate_belt_frames(["560037"], (1920, 1080), seed, frames_per_item=3)
    before, passing, after = (detect_text_lines(cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY)) for frame in frames)
    assert before == after == []
    address = [line for line in passing if line.length > 2 * line.height]
    assert len(address) == 4
    assert len(passing) <= 6
    assert 3.5 < address[-1].length / address[-1].height < 6


def test_envelope_without_postcode_has_three_lines():
    gray = cv2.cvtColor(draw_envelope(None, np.random.default_rng(0)), cv2.COLOR_BGR2GRAY)
    assert sum(line.length > 2 * line.height for line in detect_text_lines(gray)) == 3


@pytest.mark.parametrize("name", ["belt.avi", "belt.mp4"])
def test_video_contains_every_frame(tmp_path, name):
    write_video(tmp_path / name, ["560037", None], (320, 180), upside_down=[1], frames_per_item=5)
    video = cv2.VideoCapture(str(tmp_path / name))
    assert video.get(cv2.CAP_PROP_FRAME_COUNT) == 10
    assert video.read()[1].shape == (180, 320, 3)


def draw_cluttered_scene(seed):
    """Draw overlapping shaded discs with dark gaps between them."""
    rng, gray = np.random.default_rng(seed), np.full((960, 1280), 15, np.uint8)
    for _ in range(170):
        x, y, radius, brightness = (
            int(rng.integers(*span)) for span in ((1280,), (960,), (45, 75), (90, 230))
        )
        for inner in range(radius, 0, -2):
            cv2.circle(gray, (x, y), inner, brightness * (1 - 0.6 * (inner / radius) ** 3), cv2.FILLED)
    return gray


def test_label_in_clutter_is_a_separate_line():
    detected_count = 0
    for seed in range(12):
        gray = draw_cluttered_scene(seed)
        gray[400:560, 440:860] = BACKGROUND
        box = draw_text(gray, "34280", 510, 505, 50)
        detected_count += any(
            line.get_box()[:4] == pytest.approx(box, abs=10)
            for line in detect_text_lines(simulate_camera(gray))
        )
    assert detected_count >= 11


def test_every_number_in_table_is_detected():
    gray = create_page(1920, 1080)
    for row, column in np.ndindex(20, 6):
        cv2.putText(
            gray, "48203", (60 + 300 * column, 60 + 50 * row), cv2.FONT_HERSHEY_SIMPLEX, 0.9, FOREGROUND, 2
        )
    assert len(detect_text_lines(gray)) == 120


def test_number_on_thin_rules_that_sampling_misses_is_detected():
    frame = generate_scene("squared-paper", "0/81", is_frame=True).image
    assert detect_text_lines(cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY))


@pytest.mark.parametrize("text", ["560037", "110001", "7"])
@pytest.mark.parametrize(
    ("cell_size", "level"), [(4, 1.9), (14, 1.5), (8, 1.6)], ids=["flecks", "blotches", "grit"]
)
def test_speckled_surface_gives_few_lines_and_its_number_is_one(text, cell_size, level):
    noise = np.random.default_rng(0).standard_normal((1080 // cell_size, 1920 // cell_size))
    frame = np.where(cv2.resize(noise, (1920, 1080), interpolation=cv2.INTER_CUBIC) > level, 70, 230)
    frame = frame.astype(np.uint8)
    frame[440:640, 500:1400] = 230
    cv2.putText(frame, text, (780, 570), cv2.FONT_HERSHEY_SIMPLEX, 2.5, 30, 5)
    lines = detect_text_lines(frame)
    assert len(lines) < 30
    assert any(abs(line.center[1] - 540) < 20 and 780 < line.center[0] < 1000 for line in lines)
