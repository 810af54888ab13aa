"""For each check, a situation with its own fault and a second one. They stand in tests/checks/TOPIC/planted.py."""

from preflight.model.dataset_settings import DatasetSettings
from tests.support.running import judge_facts, scan_data

PLANTED = {}


def plants(check, *, beside):
    """Register a function that takes a folder, plants the faults of both checks, and returns `data` or `facts`."""

    def register(plant):
        PLANTED.setdefault(check, []).append((beside, plant))
        return plant

    return register


def data(root, **dataset):
    return lambda *select: scan_data(root, select=select, dataset=DatasetSettings(**dataset)).report


def facts(*subjects, dataset=None):
    return lambda *select: judge_facts(*subjects, dataset=dataset, select=select)
