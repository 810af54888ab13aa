import itertools

import pytest

from preflight.model.text import encoding_of

WORDS = ["é", "Müller", "ÄÖÜ", "µm³", "±5°", "½\xd7", "œ€", "≥5", "“x”", "\xa0", "肝脏", "печень", "🙂", "x_1"]
DOCUMENTS = ['exclude = ["{}"]', '{{"labels":{{"{}":1}}}}', "id;split\r\n{}01;train\r\n", "case_{}\n"]
NAMES = ["{}", "{}\n", "{0}_1\n{0}_2\n"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252", "utf-16-le", "utf-16-be"])
def test_short_texts_are_read_as_they_were_written(encoding):
    # A few letters in UTF-16 without a mark are also a valid text in other encodings.
    forms = DOCUMENTS if encoding.endswith("e") else DOCUMENTS + NAMES
    for form, word in itertools.product(forms, WORDS):
        data = form.format(word).encode(encoding, "ignore")
        assert data.decode(encoding_of(data)).removeprefix("\ufeff") == data.decode(encoding)


def test_a_late_accent_decides():
    text = "case_1\n" * 20_000 + "Müller\n"
    assert [encoding_of(text.encode(name)) for name in ("utf-8", "cp1252")] == ["utf_8", "cp1252"]


def test_another_code_page_is_not_taken_for_utf_16():
    assert encoding_of('{"name": "肝臓、腎臓"}'.encode("shift_jis")) is None


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("word", ["case", "Müller"])
def test_zeros_at_the_end_do_not_change_the_reading(encoding, word):
    data = f'exclude = ["{word}"]\n'.encode(encoding) + bytes(512)
    assert data.decode(encoding_of(data)).removeprefix("\ufeff") == data.decode(encoding)
