"""How often two random halves of one dataset seem to differ: python -m tests.benchmarks.drift DATASET [DRAWS]"""

import random
import sys
from collections import Counter
from pathlib import Path

from msgspec.structs import replace

from preflight.measure.profile import profile_of
from preflight.scanning.reference import with_reference
from tests.support.running import judge_facts, scan_data


def main(folder, draws="20"):
    whole, alarms = scan_data(Path(folder)).dataset, Counter()
    for seed in range(int(draws)):
        cases = random.Random(seed).sample(whole.cases, len(whole.cases))
        new, old = (replace(whole, name=str(half), cases=tuple(cases[half::2])) for half in (0, 1))
        dataset = with_reference(new, Path("other"), profile_of(old))
        report = judge_facts(dataset=dataset, select=("drift-*", "reference-*", "label-mirrored", "label-swapped"))
        warned = [finding for finding in report.findings if finding.severity != "info"]
        alarms.update({finding.check for finding in warned})
        for finding in warned:
            print(seed, finding.check, finding.case or "", finding.message)
    print(f"Draws with a warning, of {draws}: {dict(alarms)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
