def size_text(count: float) -> str:
    """A number of bytes in decimal units: "27.4 GB"."""
    if count == 1:
        return "1 byte"
    for unit in ("bytes", "kB", "MB", "GB", "TB"):
        if count < 999.95:
            return f"{count:.0f} {unit}" if unit == "bytes" else f"{count:.1f} {unit}"
        count /= 1000
    return f"{min(count, 1e300):.3g} PB"
