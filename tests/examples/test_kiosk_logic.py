"""The kiosk's suggestions, kinds table and staff PIN, without a server or a browser."""

from importlib import import_module
from types import SimpleNamespace

import pytest

import tinysight
from support.faces import draw_face
from support.finger_strokes import generate_strokes, render_strokes
from support.images import REPOSITORY_ROOT
from support.produce_images import LIME, draw_fruit_pile
from tinysight import Candidate, DataError, OptionError, Reading

exceptions = pytest.importorskip("werkzeug.exceptions")


@pytest.fixture(scope="module")
def modules():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(REPOSITORY_ROOT / "examples" / "kiosk")
        yield SimpleNamespace(**{name: import_module(name) for name in ("catalog", "shop", "staff_pin")})


@pytest.fixture(scope="module")
def shop(modules, tmp_path_factory):
    kinds = modules.catalog.read_kinds(modules.catalog.DEFAULT_KINDS_PATH)
    gallery_path = tmp_path_factory.mktemp("shop") / "shop.gallery"
    return modules.shop.Shop("produce", gallery_path, "latin-number", kinds)


def create_fake_reader(texts, confidence, reason, decay=20):
    candidates = tuple(Candidate(text, confidence / decay**rank) for rank, text in enumerate(texts))
    return SimpleNamespace(read=lambda _: Reading(candidates, reason))


@pytest.mark.parametrize(
    ("classified", "matched", "verdict", "products"),
    [
        ((0.97, None), (0.01, "unknown"), "sure", ["Pink Lady", "B", "C"]),
        ((0.5, "uncertain"), (0.3, "unknown"), "unsure", ["Pink Lady", "Ours", "B"]),
        ((0.97, None), (0.95, None), "unsure", ["Ours", "Pink Lady", "B"]),
        ((0.7, "uncertain"), (0.8, "uncertain"), "unsure", ["Pink Lady", "Ours", "B"]),
        ((0.3, "uncertain"), (0.4, "uncertain"), "unsure", ["Ours", "Pink Lady", "B"]),
        ((0.2, "unknown"), (0.95, None), "sure", ["Ours"]),
        ((0.2, "unknown"), (0.3, "unknown"), "not recognised", []),
        ((0.05, "uncertain"), (0.01, "unknown"), "not recognised", []),
    ],
)
def test_suggestions_merge_classifier_and_gallery_candidates(
    shop, monkeypatch, classified, matched, verdict, products
):
    monkeypatch.setattr(shop, "_classifier", create_fake_reader(["Pink-Lady", "B", "C"], *classified))
    monkeypatch.setattr(shop, "_gallery_reader", create_fake_reader(["Ours", "Y"], *matched))
    assert shop.suggest_products(draw_fruit_pile(LIME)) == (verdict, products, None)
    if verdict == "unsure" and classified[1]:
        assert shop.suggest_products(draw_face(1)) == ("not recognised", [], None)


@pytest.mark.parametrize(
    ("labels", "reason", "expected_kind"),
    [
        (["Pink-Lady", "Royal-Gala", "Peach"], "uncertain", "Apple"),
        (["Pink-Lady", "Royal-Gala", "Peach"], None, None),
        (["Pink-Lady", "Anjou", "Royal-Gala"], "uncertain", None),
        (["Lime", "Lemon", "Anjou"], "uncertain", None),
        (["Pink-Lady"], "uncertain", None),
    ],
)
def test_kind_is_set_if_only_the_variety_is_in_doubt(shop, monkeypatch, labels, reason, expected_kind):
    monkeypatch.setattr(shop, "_classifier", create_fake_reader(labels, 0.6, reason))
    suggestion = shop.suggest_products(draw_fruit_pile(LIME))
    assert (suggestion.kind, len(suggestion.products)) == (expected_kind, len(labels))


@pytest.mark.parametrize(
    ("texts", "reason", "expected"),
    [
        (["4011", "401"], None, (True, ["4011", "401"])),
        (["40/1", "4011", "40 11"], "uncertain", (False, ["4011"])),
        (["٤٠ ١١"], "ambiguous", (False, ["4011"])),
        (["1.5"], None, (False, [])),
        (["-3", "3"], None, (False, ["3"])),
        ([], "blank", (False, [])),
    ],
)
def test_only_integers_are_suggested(shop, monkeypatch, texts, reason, expected):
    monkeypatch.setattr(shop, "_number_reader", create_fake_reader(texts, 0.6, reason, decay=3))
    assert shop.suggest_numbers(b"") == expected


@pytest.mark.parametrize("digits", ["4011", "4131", "3107", "12"])
def test_finger_strokes_with_plain_ones_are_suggested(shop, digits):
    suggestions = [shop.suggest_numbers(render_strokes(generate_strokes(digits, seed))) for seed in range(10)]
    assert sum(digits in suggestion.numbers for suggestion in suggestions) >= 8


def test_default_kinds_name_only_produce_labels(modules, shop):
    label_keys = set(map(modules.catalog.get_name_key, tinysight.load("produce").labels))
    assert modules.catalog.read_kinds(modules.catalog.DEFAULT_KINDS_PATH).keys() <= label_keys
    actual = list(map(shop.get_kind, ("Granny-Smith", "watermelon", "Pineapple")))
    assert actual == ["Apple", "Melon", None]


def test_kinds_file_as_a_spreadsheet_saves_it(modules, tmp_path):
    path = tmp_path / "kinds.csv"
    content = "Our range\r\nProduct;Price;Kind\r\nPink-Lady;1;Apple\r\n;;\r\n Fuji ;2;apple\r\nLime;3\r\n"
    path.write_text(content, "utf-8-sig")
    assert modules.catalog.read_kinds(path) == {"pink lady": "Apple", "fuji": "Apple"}


@pytest.mark.parametrize(
    ("content", "message"),
    [("Fuji,Apple", "header row"), ("product,kind\nFuji,Apple\nfuji,Pear", "line 3: 'fuji' already has")],
)
def test_invalid_kinds_file_raises(modules, tmp_path, content, message):
    (tmp_path / "kinds.csv").write_text(content)
    with pytest.raises(DataError, match=message):
        modules.catalog.read_kinds(tmp_path / "kinds.csv")


def test_generated_pin_is_private_and_persistent(modules, tmp_path):
    path = tmp_path / "staff.pin"
    modules.staff_pin.StaffPin(path)
    pin = path.read_text().strip()
    assert len(pin) == 6 and path.stat().st_mode & 0o777 == 0o600
    modules.staff_pin.StaffPin(path).verify_attempt(pin)


@pytest.mark.parametrize("content", [b"", b"123", b"secret", "1234".encode("utf-16")])
def test_invalid_pin_file_raises(modules, tmp_path, content):
    (tmp_path / "staff.pin").write_bytes(content)
    with pytest.raises(OptionError, match="4 to 12 digits"):
        modules.staff_pin.StaffPin(tmp_path / "staff.pin")


def test_wrong_pins_cause_a_temporary_lockout(modules, tmp_path, monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: 100)
    monkeypatch.setattr(modules.staff_pin, "time", clock)
    (tmp_path / "staff.pin").write_text("0420\r\n", "utf-8-sig")
    staff_pin = modules.staff_pin.StaffPin(tmp_path / "staff.pin")
    for attempt in ("", "420", "04200", "é", "1234"):
        with pytest.raises(exceptions.Unauthorized):
            staff_pin.verify_attempt(attempt)
    with pytest.raises(exceptions.TooManyRequests, match="60 s"):
        staff_pin.verify_attempt("0420")
    clock.monotonic = lambda: 160
    staff_pin.verify_attempt("0420")
