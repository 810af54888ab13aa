"""How facts leave a probe: as lines of a file, since libraries and the user's code print to both streams."""

from __future__ import annotations

import json
import os

# The launcher sets it, so that children find it however they are started.
SCRATCH = os.environ["PREFLIGHT_PROBE_SCRATCH"]


def emit(**facts: object) -> None:
    """Report facts at once, from the probe or any of its children, so that they outlive a crash."""
    line = json.dumps(facts, default=str).encode("ascii") + b"\n"
    with open(os.path.join(SCRATCH, "records.jsonl"), "ab", buffering=0) as stream:
        stream.write(line)
