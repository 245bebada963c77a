"""The bundled line models, on crops and on frames."""

import pickle

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tinysight
from support.dependencies import require_dependency
from support.images import SAMPLES_DIRECTORY, load_font, load_sample_image, render_page, render_text_line

PIN_PATTERN = r"\d{6}"
ADDRESS = {"Asha Rao": (300, 200), "42 Temple Road": (300, 270), "Bengaluru 560037": (300, 340)}
LONG_NUMBER = "4" * 3 + "0123456789" * 3
PRINTED_NUMBERS = ["12.50", "1,250", "1,250.75", "007", "7", "03/01/2027", "12:45", LONG_NUMBER]
FONT_SIZES = [22, 40, 120]
NUMBERS_BY_SYMBOL_LINE = {"12+34": ["12", "34"], "$12 $34": ["12", "34"], "10% 20%": ["10", "20"]}


@pytest.fixture(scope="module")
def reader():
    return tinysight.load("latin-number")


@pytest.fixture(scope="module")
def rotating_reader():
    return tinysight.load("latin-number", rotations=(0, 180))


def expect_failure(reason, condition=True):
    return pytest.mark.xfail(condition, reason=reason, raises=AssertionError, strict=True)


def get_texts(readings):
    return [reading.text for reading in readings]


def get_best_candidates(readings):
    return [reading.candidates[0].text for reading in readings]


def rotate_image(frame, degrees):
    matrix = cv2.getRotationMatrix2D((frame.shape[1] / 2, frame.shape[0] / 2), degrees, 1)
    return cv2.warpAffine(frame, matrix, frame.shape[::-1], borderMode=cv2.BORDER_REPLICATE), matrix


@pytest.mark.parametrize(
    ("model", "image", "text"),
    [
        ("latin-number", "number", "560037"),
        ("kannada-number", "kannada-number", "೫೬೦೦೩೭"),
        ("arabic-number", "arabic-number", "٥٦٠٠٣٧"),
    ],
)
def test_each_script_is_read_by_its_model_and_by_mixed_reader(model, image, text):
    for name in (model, ["latin-number", "kannada-number", "arabic-number"]):
        reading = tinysight.load(name).read(load_sample_image(image))
        assert (reading.text, reading.digits) == (text, "560037")


def test_homoglyph_across_scripts_is_ambiguous():
    mixed_reader = tinysight.load(["arabic-number", "latin-number"])
    reading = mixed_reader.read(
        cv2.ellipse(np.full((60, 60), 235, np.uint8), (30, 30), (14, 18), 0, 0, 360, 30, 3)
    )
    assert reading.reason == "ambiguous"
    assert {candidate.text for candidate in reading.candidates} == {"٥", "0"}


@pytest.mark.parametrize("text", PRINTED_NUMBERS)
@pytest.mark.parametrize("size", FONT_SIZES)
def test_printed_number_keeps_punctuation_and_leading_zeros(reader, text, size):
    assert reader.read(render_text_line(text, size)).candidates[0].text == text


@pytest.mark.parametrize("text", PRINTED_NUMBERS)
@pytest.mark.parametrize("size", FONT_SIZES)
def test_printed_number_is_accepted(reader, request, text, size):
    is_refused = (text, size) == (LONG_NUMBER, 40)
    request.applymarker(expect_failure("its confidence is below the threshold", is_refused))
    assert reader.read(render_text_line(text, size)).text == text


@pytest.mark.parametrize(
    ("model", "text", "font", "digits"),
    [
        ("kannada-number", "೧೨.೫೦", "NotoSansKannada-Regular.ttf", "1250"),
        ("arabic-number", "٢٠٢٧", "NotoNaskhArabic-Regular.ttf", "2027"),
    ],
)
def test_printed_kannada_and_arabic_numbers_are_read(model, text, font, digits):
    reading = tinysight.load(model).read(render_text_line(text, name=font))
    assert (reading.text, reading.digits) == (text, digits)


@pytest.mark.parametrize("word", ["ಬಂದರು", "ತಂಪು", "ಸಂತಸ", "ತರ್ಕ", "ಅರ್ಕಾವತಿ"])
def test_kannada_letters_resembling_numerals_are_not_accepted(word):
    image = render_text_line(word, name="NotoSansKannada-Regular.ttf")
    assert not any(reading.accepted for reading in tinysight.load("kannada-number").read_all(image))


@pytest.mark.parametrize("word", ["Hello", "SOLD", "Illinois", "BOOKS", "fragile"])
def test_words_are_refused_as_unknown(reader, word):
    assert reader.read_all(render_text_line(word)) == []
    reading = reader.read(render_text_line(word))
    assert reading.reason == "unknown" and reading.candidates


@pytest.mark.parametrize("degrees", [-20, -8, 0, 13, 20])
def test_address_numbers_are_in_reading_order_with_boxes(reader, degrees):
    upright, boxes = render_page(ADDRESS)
    frame, matrix = rotate_image(upright, degrees)
    house, code = reader.read_all(frame)
    assert (house.candidates[0].text, code.text) == ("42", "560037")
    assert code.angle == pytest.approx(degrees, abs=3)
    _, top, right, bottom = boxes["Bengaluru 560037"]
    x, y, width, height, _ = code.box
    assert np.allclose((x + width / 2, y + height / 2), matrix @ (right - 77, (top + bottom) / 2, 1), atol=14)


def test_shadowed_envelope_on_dark_belt_is_read_at_1080p(reader):
    frame = np.full((1080, 1920), 35, np.uint8)
    frame[200:920, 300:1580] = render_page(ADDRESS)[0]
    frame[:, 850:] = frame[:, 850:] * 0.55
    assert reader.read(frame, pattern=PIN_PATTERN).text == "560037"
    assert reader.read(SAMPLES_DIRECTORY / "envelope.jpg", pattern=PIN_PATTERN).text == "560037"


def test_column_of_single_digits_is_not_taken_for_a_sideways_number(reader):
    page = render_page({digit: (300, 150 + 56 * row) for row, digit in enumerate("3752")})[0]
    assert get_texts(reader.read_all(page)) == [*"3752"]


def test_two_numbers_matching_pattern_are_ambiguous(reader):
    frame = render_page({"560037": (200, 200), "Delhi 110027": (200, 400)})[0]
    reading = reader.read(frame, pattern=PIN_PATTERN)
    assert reading.reason == "ambiguous"
    assert {candidate.text for candidate in reading.candidates} == {"560037", "110027"}
    assert reader.read(frame, pattern=r"5\d{5}").text == "560037"
    assert get_texts(reader.read_all(frame, pattern=r"5\d{5}")) == ["560037", None]


def test_digit_groups_are_merged_and_distant_numbers_are_split(reader):
    assert reader.read(render_text_line("560  037")).text == "560 037"
    assert reader.read(render_text_line("560 037"), pattern=PIN_PATTERN).text == "560037"
    assert get_texts(reader.read_all(render_page({"235": (200, 200), "748": (420, 200)})[0])) == [
        "235",
        "748",
    ]


@pytest.mark.parametrize("text", ["9845560037", "9845 560037", "Tel 080-560037", "5600.37"])
def test_pattern_does_not_match_substring_of_longer_number(reader, text):
    for image in (render_text_line(text), render_page({text: (300, 300)})[0]):
        assert reader.read(image, pattern=PIN_PATTERN).reason == "no match"


@pytest.mark.parametrize(
    ("line", "numbers"),
    [
        ("Balance -250000", ["-250000"]),
        ("Delhi - 110001", ["110001"]),
        ("Sector 17, 160017", ["17", "160017"]),
        ("Flat 12, 345 Main Road", ["12", "345"]),
        ("Total 1,250", ["1,250"]),
        ("Balance -12.50", ["-12.50"]),
        ("$12.50", ["12.50"]),
        ("(560037)", ["560037"]),
        ("Balance -1250", ["-1250"]),
        ("12.50 13.75", ["12.50", "13.75"]),
        ("10.- 20.-", ["10", "20"]),
        ("03.01.2027", ["03.01.2027"]),
        ("+25", ["25"]),
        ("1.  560037", ["1", "560037"]),
    ],
)
def test_surrounding_punctuation_and_symbols_are_excluded(reader, line, numbers):
    assert get_best_candidates(reader.read_all(render_text_line(line))) == numbers


@pytest.mark.parametrize("line", ["Bangalore -560037", "Bangalore-560037"])
def test_pattern_drops_the_dash_before_a_postcode(reader, line):
    assert reader.read(render_text_line(line), pattern=PIN_PATTERN).candidates[0].text == "560037"


def test_covered_number_is_refused_at_any_threshold():
    image = render_text_line("110001").copy()
    cv2.circle(image, (image.shape[1] // 2, len(image) // 2), len(image) // 3, 60, -1)
    assert not tinysight.load("latin-number", threshold=0, lexicon=["999999"]).read(image).accepted


@pytest.mark.parametrize("text", ["560037", "12.50"])
def test_small_crop_without_margin_keeps_all_digits(reader, text):
    assert reader.read(render_text_line(text, 16)[4:-4, 4:-4]).candidates[0].text == text


@pytest.mark.parametrize("sigma", [1, 1.5, 2, 2.5, 3, 3.5, 4])
def test_blurred_second_number_makes_reading_ambiguous(reader, sigma):
    frame = render_page({"560": (200, 200), "437": (420, 200)})[0]
    frame[:, 380:] = cv2.GaussianBlur(render_page({"437": (420, 200)})[0], (0, 0), sigma)[:, 380:]
    assert get_best_candidates(reader.read_all(frame)) == ["560", "437"]
    assert reader.read(frame).reason == "ambiguous"


@pytest.mark.parametrize(("line", "expected"), NUMBERS_BY_SYMBOL_LINE.items())
def test_symbol_between_numbers_splits_them(reader, line, expected):
    assert get_best_candidates(reader.read_all(render_text_line(line))) == expected


@pytest.mark.parametrize(("line", "expected"), NUMBERS_BY_SYMBOL_LINE.items())
def test_numbers_next_to_symbols_are_accepted(reader, line, expected):
    assert get_texts(reader.read_all(render_text_line(line))) == expected


@pytest.mark.parametrize("line", NUMBERS_BY_SYMBOL_LINE)
def test_two_short_numbers_are_not_read_as_one_of_them(reader, line):
    assert not reader.read(render_text_line(line)).accepted


@pytest.mark.parametrize("brightness", [0.45, 0.7])
@pytest.mark.parametrize("x", [402, 408, 476, 548])
def test_vertical_ruled_line_does_not_delete_or_insert_digit(reader, x, brightness):
    frame = render_page({"560037": (400, 300)})[0]
    frame[:, x : x + 2] = frame[:, x : x + 2] * brightness
    assert reader.read(frame).candidates[0].text == "560037"


def test_low_contrast_trailing_digits_are_read(reader):
    frame, boxes = render_page({"9845012345": (400, 300)})
    left, _, right, _ = boxes["9845012345"]
    tail = np.s_[:, left + (right - left) * 6 // 10 :]
    frame[tail] = 235 - (235 - frame[tail]) * 0.35
    assert reader.read(frame).candidates[0].text == "9845012345"


@pytest.fixture(scope="module")
def labeled_reading(reader):
    label = render_page({"Phone:": (300, 340)}, size=26)[0]
    return reader.read(np.minimum(label, render_page({"560037": (405, 290)}, size=80)[0]))


def test_colon_of_small_label_is_not_read_as_decimal_point(labeled_reading):
    assert labeled_reading.candidates[0].text == "560037"


@expect_failure("its confidence is below the threshold")
def test_number_after_small_label_is_accepted(labeled_reading):
    assert labeled_reading.accepted


@pytest.mark.parametrize("shape", [(300, 900), (180, 520), (500, 500)])
def test_scene_with_shadow_is_not_treated_as_crop(reader, shape):
    frame = render_page({"582": (shape[1] * 2 // 3, shape[0] // 3)}, shape)[0].astype(np.float32)
    y, x = np.indices(shape)
    frame[np.abs(x - shape[1] / 3 - 40 * np.sin(y / 50)) < shape[1] / 6] *= 0.55
    assert reader.read(frame.astype(np.uint8)).text == "582"


@pytest.mark.parametrize("edge", [3, 5, 27, 29])
def test_shadow_at_crop_border_is_blank(reader, edge):
    brightness = np.tile(170 + 40 * np.tanh(np.arange(32) - edge), (32, 1)).astype(np.uint8)
    assert {reader.read(image).reason for image in (brightness, brightness[:, ::-1])} == {"blank"}


def test_spiral_binding_is_not_read_as_number(reader):
    frame = render_page({"560037": (400, 300)})[0]
    for x in range(100, 1150, 45):
        cv2.ellipse(frame, (x, 100), (14, 28), 0, 0, 360, 40, 3)
    assert reader.read(frame).text == "560037"


def test_read_batch_rejects_single_image(reader):
    with pytest.raises(tinysight.OptionError, match="use read"):
        reader.read_batch(np.zeros((40, 90, 3), np.uint8))


def test_number_truncated_by_frame_is_cut_off(reader):
    assert reader.read(render_page({"56003725": (1125, 300)})[0]).reason == "cut off"


def test_upside_down_text_is_refused_unless_rotations_include_180(reader, rotating_reader):
    for upright in (
        render_page(ADDRESS)[0],
        render_page({"Mumbai": (300, 200), "Fort 680009": (300, 270)})[0],
        render_text_line("423457"),
    ):
        flipped = upright[::-1, ::-1]
        assert reader.read(flipped, pattern=PIN_PATTERN).reason == "upside down"
        assert not any(reading.accepted for reading in reader.read_all(flipped))
        assert get_best_candidates(rotating_reader.read_all(flipped)) == get_best_candidates(
            reader.read_all(upright)
        )
        upright_reading, flipped_reading = (
            rotating_reader.read(frame, pattern=PIN_PATTERN) for frame in (upright, flipped)
        )
        assert upright_reading.accepted and upright_reading.text == flipped_reading.text
        assert flipped_reading.angle == pytest.approx(180, abs=3)
        assert flipped_reading.box.x == pytest.approx(
            upright.shape[1] - upright_reading.box.x - upright_reading.box.width, abs=8
        )


def test_number_valid_at_both_rotations_needs_constraint(rotating_reader):
    image = render_text_line("6080")
    reading = rotating_reader.read(image)
    assert reading.reason == "ambiguous"
    assert {candidate.text for candidate in reading.candidates} == {"6080", "0809"}
    assert rotating_reader.read(image, pattern=r"[1-9]\d+").text == "6080"


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.integers(100, 10**8), st.integers(20, 900), st.integers(20, 600), st.booleans())
def test_reading_is_invariant_to_position_and_polarity(reader, number, x, y, inverted):
    frame = render_page({str(number): (x, y)})[0]
    assert reader.read(255 - frame if inverted else frame).candidates[0].text == str(number)


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.floats(-20, 20), st.floats(0.6, 2.5), st.booleans())
def test_box_is_equivariant_to_rotation_and_scale(rotating_reader, degrees, scale, upside_down):
    frame, boxes = render_page({"560037": (500, 300)})
    frame, matrix = rotate_image(frame, degrees + 180 * upside_down)
    left, top, right, bottom = boxes["560037"]
    corners = scale * matrix @ np.array([[left, left, right, right], [top, bottom, top, bottom], [1] * 4])
    box = rotating_reader.read(cv2.resize(frame, None, fx=scale, fy=scale), pattern=PIN_PATTERN).box
    actual = box.x, box.y, box.x + box.width, box.y + box.height
    assert actual == pytest.approx((*corners.min(axis=1), *corners.max(axis=1)), abs=10 * scale)
    assert (box.angle - degrees - 180 * upside_down + 180) % 360 == pytest.approx(180, abs=4)


@settings(derandomize=True, deadline=None, max_examples=80)
@given(st.integers(0, 2**32 - 1), st.integers(1, 400), st.integers(1, 900), st.floats(0, 1))
def test_random_noise_is_never_accepted(rotating_reader, seed, rows, columns, density):
    image = (np.random.default_rng(seed).random((rows, columns)) < density**3).astype(np.uint8) * 200
    assert not rotating_reader.read(image).accepted


def test_number_truncated_by_long_strip_is_cut_off():
    crop = render_text_line("230488")
    strip = np.pad(crop[:, :-22], ((0, 0), (400, 0)), constant_values=235)
    assert tinysight.load("latin-number").read(strip).reason == "cut off"


@pytest.fixture(scope="module")
def unevenly_lit_results(reader):
    """The code and the accepted digits of each of 40 frames."""
    results = []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        code = str(rng.integers(10**5, 10**6))
        patches = cv2.GaussianBlur(rng.standard_normal((180, 320), np.float32), (0, 0), rng.uniform(3, 8))
        illumination = 1 - rng.uniform(0.25, 0.55) / (
            1 + np.exp(-6 * cv2.resize(patches / patches.std(), (1280, 720)))
        )
        text = reader.read(
            (render_page({code: (350, 320)}, size=70)[0] * illumination).astype(np.uint8)
        ).digits
        results.append((code, text))
    return results


def test_uneven_illumination_never_gives_partial_number(unevenly_lit_results):
    assert all(text in (code, None) for code, text in unevenly_lit_results)


def test_most_unevenly_lit_numbers_are_accepted(unevenly_lit_results):
    assert sum(text == code for code, text in unevenly_lit_results) >= 28


@pytest.mark.parametrize(
    ("line", "text"),
    [
        ("₹237", "237"),
        ("-$604", "-604"),
        ("215 g", "215"),
        ("¥273", "273"),
    ],
)
def test_currency_symbols_and_units_are_not_read_as_digits(line, text):
    try:
        crop = render_text_line(line, name="NotoSans-Regular.ttf")
    except OSError:
        require_dependency(False, "fonts-noto-core")
    assert tinysight.load("latin-number").read(crop).text == text


@pytest.mark.parametrize("rotation", [0, 180])
def test_each_character_has_its_confidence_and_box(rotation):
    frame, boxes = render_page({"425.73": (400, 300)})
    image = frame[::-1, ::-1] if rotation else frame
    reading = tinysight.load("latin-number", rotations=(rotation,)).read(image, roi=(200, 200, 880, 320))
    assert "".join(character.text for character in reading.characters) == reading.text == "425.73"
    font, left = load_font(None, 44), boxes["425.73"][0]
    for index, (text, confidence, box) in enumerate(reading.characters):
        center = left + font.getlength("425.73"[:index]) + font.getlength(text) / 2
        assert box.x + box.width / 2 == pytest.approx(frame.shape[1] - center if rotation else center, abs=9)
        assert reading.confidence <= confidence <= 1
    assert pickle.loads(pickle.dumps(reading)).characters == reading.characters


def test_arabic_numbers_in_one_row_come_from_right_to_left():
    left, right = (render_text_line(text, name="NotoNaskhArabic-Regular.ttf") for text in ("٢٣٤", "٧٨٩"))
    frame = np.full((480, 800), 235, np.uint8)
    for crop, x in ((left, 150), (right, 500)):
        frame[200:, x:][: crop.shape[0], : crop.shape[1]] = crop
    assert [reading.digits for reading in tinysight.load("arabic-number").read_all(frame)] == ["789", "234"]


@pytest.mark.parametrize("text", ["127435", "131657", "192", "560031"])
@pytest.mark.parametrize("is_left", [True, False])
def test_number_that_the_border_cuts_is_never_accepted_in_part(reader, text, is_left):
    frame = cv2.putText(np.full((240, 900), 235, np.uint8), text, (400, 134), 0, 1.4, 20, 2, cv2.LINE_AA)
    columns = np.flatnonzero(frame.min(axis=0) < 128)
    for hidden_width in range(1, 7):
        start = columns[0] + hidden_width if is_left else columns[-1] - hidden_width - 419
        assert reader.read(frame[:, start : start + 420]).text in (text, None), hidden_width
