import unicodedata


def encodable(text: str) -> str:
    """Spell out the bytes of a file name that is not UTF-8, which no report format could hold."""
    if text.isascii():
        return text
    try:
        return text.encode(errors="surrogateescape").decode(errors="backslashreplace")
    except UnicodeEncodeError:
        return text.encode(errors="backslashreplace").decode()


def composed(text: str) -> str:
    """With accents as Linux and Windows store them; macOS keeps them apart from their letters."""
    return text if text.isascii() else unicodedata.normalize("NFC", text)
