import msgspec


class Fact(msgspec.Struct, frozen=True, gc=False):
    """Something measured: small, frozen and serialisable, with no opinion on severity.

    Facts hold no cycles, so the collector can leave alone the millions that a large dataset gives.
    """
