"""Postcodes are told from the other numbers in a line."""

from random import Random

import pytest
from synthetic_mail.addresses import CODE, generate_address

from tinysight.postal.code_spans import find_code_spans
from tinysight.postal.country import load_country

COUNTRIES = {name: load_country(name) for name in ("IN", "US", "GB", "CA", "DE")}


def find_codes(country, text):
    return [span.code for span in find_code_spans(text, COUNTRIES[country])]


@pytest.mark.parametrize(
    ("country", "text", "expected"),
    [
        ("IN", "Bengaluru - 560 037.", "560037"),
        ("IN", "CHENNAI-600001", "600001"),
        ("IN", "New Delhi110001", "110001"),
        ("IN", "PIN No. 56OO37", "560037"),
        ("IN", "5 6 0 0 3 7", "560037"),
        ("IN", "Sector 12 201301", "201301"),
        ("IN", "14 Market Road, Nagpur 441303, Maharashtra, India", "441303"),
        ("IN", "Ballari 583102 Ph: 9094624972", "583102"),
        ("IN", "Ballari 583102 9094624972", "583102"),
        ("IN", "Tal. Haveli, KA-560037", "560037"),
        ("US", "12345 Ventura Blvd, Los Angeles CA 91604", "91604"),
        ("US", "Austin, TX 78701-1234 USA", "78701-1234"),
        ("US", "Boise, ID 83702", "83702"),
        ("US", "Boise ID 83702", "83702"),
        ("US", "NEW YORK NY10001", "10001"),
        ("US", "Honolulu HI96836", "96836"),
        ("US", "DAYTON OHIO08715-5546", "08715-5546"),
        ("US", "St. Louis, M0 63194", "63194"),
        ("US", "Mobile AL 36602", "36602"),
        ("CA", "MONTREAL QCH7M 9C7", "H7M 9C7"),
        ("GB", "LondonSW1A 1AA", "SW1A 1AA"),
        ("GB", "Glasgow G3 1XW", "G3 1XW"),
        ("GB", "London sw1a1aa", "SW1A 1AA"),
        ("GB", "Oxford 0X1 2JD", "OX1 2JD"),
        ("GB", "Leeds LS1O 1AB", "LS10 1AB"),
        ("CA", "Ottawa ON K1A OB1", "K1A 0B1"),
        ("DE", "D-01067 Dresden", "01067"),
        ("DE", "Nordlicht GmbH, Lindenweg 4, 50667 Koln", "50667"),
    ],
)
def test_code_is_found_in_its_standard_spelling(country, text, expected):
    assert find_codes(country, text) == [expected]


@pytest.mark.parametrize(
    ("country", "text"),
    [
        ("IN", "Ph: 909462 4972"),
        ("IN", "Tel 0824 245452"),
        ("IN", "Phone 245452"),
        ("IN", "Flat No. 120345"),
        ("IN", "P.O. Box 123456"),
        ("IN", "123456 Temple Street"),
        ("IN", "RR187788025IN"),
        ("IN", "AWB123456"),
        ("IN", "MX-407612"),
        ("IN", "16.01.27"),
        ("IN", "16-01-27"),
        ("IN", "COD Rs 149900"),
        ("US", "12345 Broadway"),
        ("US", "PO Box 12345"),
        ("US", "Suite #12345"),
        ("US", "5-9729"),
        ("US", "555-123-4567"),
        ("US", "9405 5102 00883 1234"),
        ("GB", "Unit B2 3rd Floor"),
        ("DE", "Postfach 12345"),
        ("DE", "Tel. 030 12345"),
    ],
)
def test_other_numbers_are_not_codes(country, text):
    assert find_codes(country, text) == []


@pytest.mark.parametrize("text", ["Cuttack 75\N{FULL BLOCK}007", "Cuttack 75300", "Cuttack 7530071"])
def test_damaged_code_is_a_span_without_a_spelling(text):
    assert find_codes("IN", text) == [None]


@pytest.mark.parametrize(
    ("country", "text", "expected"), [("US", "Gary IND5225", "D5225"), ("CA", "BC K5A6H/", "K5A6H/")]
)
def test_span_includes_a_misread_character(country, text, expected):
    (span,) = find_code_spans(text, COUNTRIES[country])
    assert (text[span.start : span.stop], span.code) == (expected, None)


@pytest.mark.parametrize(
    ("country", "text"), [("IN", "CHENNAI60001"), ("GB", "MANCHESTERM14 7AB"), ("GB", "LSS6 4EY")]
)
def test_word_is_not_split_where_the_code_is_in_doubt(country, text):
    assert not any(find_codes(country, text))


@pytest.mark.parametrize("country", COUNTRIES)
def test_generated_address_has_exactly_its_code(country):
    rng = Random(0)
    for _ in range(200):
        lines, code = generate_address(country, rng)
        found = [span for line in lines for span in find_codes(country, line.replace(CODE, code))]
        assert list(filter(None, found)) == [code], lines
