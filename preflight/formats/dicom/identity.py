"""Whose scan a file is, without keeping anything that says who that is."""

import functools
import hashlib
import re
import struct
from collections.abc import Iterator

from preflight.formats.dicom.skim import ITEM
from preflight.formats.dicom.tags import Tags, tag_of
from preflight.formats.refusals import MAX_NESTING

_NAMES = (
    "PatientName", "OtherPatientNames", "PatientBirthName", "PatientMotherBirthName", "ResponsiblePerson",
    "ReferringPhysicianName", "PerformingPhysicianName", "NameOfPhysiciansReadingStudy", "PhysiciansOfRecord",
    "RequestingPhysician", "OperatorsName", "ReviewerName",
)  # fmt: skip
_CONTACTS = ("PatientAddress", "PatientTelephoneNumbers", "PatientTelecomInformation")
_KEYWORDS = {tag_of(word): word for word in (*_NAMES, *_CONTACTS, "PatientBirthDate", "BurnedInAnnotation")}
_ANY_TAG = re.compile(b"|".join(re.escape(struct.pack(f"{o}HH", *divmod(t, 1 << 16))) for t in _KEYWORDS for o in "<>"))
_STAND_IN = re.compile(
    r"anon\w*|de_?id\w*|pseudonym\w*|unknown|none|null|n/?a|no_?name|name|removed|redacted|hidden|empty|dummy|test\w*"
    r"|phantom|patient|subject|case|sample|demo|research|operator|physician|user|admin|x+|id|0+"
)
_LETTERS = re.compile(r"[^\W\d_]+")
_SHORTEST_SECRET = 3


@functools.lru_cache(maxsize=256)
def digest(value: str) -> str:
    """Equal for equal values, which is all that joining needs."""
    return hashlib.blake2b(value.encode(errors="replace"), digest_size=8).hexdigest() if value else ""


def patient_digest(tags: Tags) -> str:
    """Empty where the id is a mere stand-in, such as "anonymous"."""
    id = tags.text("PatientID")
    return "" if re.fullmatch(r"[\W_]*", id) or (id.isalpha() and _STAND_IN.fullmatch(id.lower())) else digest(id)


def identifying(tags: Tags, patient_id: str | None = None, depth: int = 0) -> Iterator[str]:
    """The keywords of the tags that hold a real name, date of birth or address, at any depth."""
    patient_id = tags.text("PatientID") if patient_id is None else patient_id
    for tag, element in tags.elements.items():
        if keyword := _KEYWORDS.get(tag):
            if _is_real(keyword, tags.text(keyword), patient_id):
                yield keyword
        elif depth < MAX_NESTING and _may_hold_one(element.value, element.VR):
            for item in tags.items_of(element):
                yield from identifying(item, patient_id, depth + 1)


def without_identity(text: str, tags: Tags) -> str:
    """Free text with the patient's name, id and date of birth blanked out."""
    name, id = tags.text("PatientName"), tags.text("PatientID")
    words = _LETTERS.findall(name) if _is_real("PatientName", name, id) else []
    # A text that is one word of the name and no more is likelier an organ, as for a Mr Lung.
    secrets = [name, id, tags.text("PatientBirthDate"), *(word for word in words if word.lower() != text.lower())]
    for secret in secrets:
        if len(secret) >= _SHORTEST_SECRET and not _STAND_IN.fullmatch(secret.lower()):
            text = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", "...", text, flags=re.IGNORECASE)
    return text


def _may_hold_one(value: object, vr: str | None) -> bool:
    """A search of the bytes spares parsing most sequences."""
    if isinstance(value, bytes):
        return (vr == "SQ" or (vr in (None, "UN") and value.startswith(ITEM))) and _ANY_TAG.search(value) is not None
    return vr == "SQ"


@functools.lru_cache(maxsize=256)
def _is_real(keyword: str, value: str, patient_id: str) -> bool:
    if keyword == "BurnedInAnnotation":
        return value.upper() == "YES"
    if keyword == "PatientBirthDate":  # anonymisers keep the year at most
        date = re.sub(r"\D", "", value)
        return len(date) == 8 and date[4:] not in ("0101", "0000") and "1900" < date[:4] < "2100"
    words = _LETTERS.findall(value.lower())
    if any(_STAND_IN.fullmatch(word) for word in words if len(word) > 1):
        return False
    if keyword in _CONTACTS:
        return re.search(r"[^\W0xX_]", value) is not None
    is_full_name = sum(part.replace("-", "").isalpha() and len(part) > 1 for part in re.split(r"[ ^,=]", value)) > 1
    is_code = value == patient_id or any(map(str.isdigit, value))
    return (is_full_name and ("^" in value or not is_code)) or (not is_code and len("".join(words)) > _SHORTEST_SECRET)
