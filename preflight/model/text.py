def encodable(text: str) -> str:
    """Spell out the bytes of a file name that is not UTF-8, which no report format could hold."""
    if text.isascii():
        return text
    try:
        return text.encode(errors="surrogateescape").decode(errors="backslashreplace")
    except UnicodeEncodeError:
        return text.encode(errors="backslashreplace").decode()
