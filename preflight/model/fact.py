from typing import TYPE_CHECKING

import msgspec

if TYPE_CHECKING:
    from typing_extensions import dataclass_transform

    # msgspec hands `frozen` on to subclasses; a type checker must be told.
    @dataclass_transform(frozen_default=True, field_specifiers=(msgspec.field,))
    class Fact(msgspec.Struct, frozen=True): ...

else:

    class Fact(msgspec.Struct, frozen=True, gc=False):
        """Something measured: small, frozen and serialisable, with no opinion on severity.

        Facts hold no cycles, so the collector can leave alone the millions that a large dataset gives.
        """
