"""The patient's and the study's fields of a DICOM file, from a template and from flags.

No message here has a field's value, since messages end up in logs.
"""

import datetime
import difflib
import re
import unicodedata
import warnings
from collections.abc import Iterable
from pathlib import Path

from fluorod._dicom import read_dataset
from fluorod._source import lines_of, naming_in_errors, optional_module

"""reference: formats Patient and study fields

A field is named by its DICOM keyword. Each of these sources overrides the one before:

1. The first input, if that is a DICOM file and there is no template.
2. `--template FILE`: a DICOM file, or text in UTF-8 with a line `Keyword = value` for each field.
3. `--field Keyword=value`, `--patient-name` and `--patient-id`.

```text
# knee.txt
PatientName = Müller^Jürgen
PatientID = 4711
PatientBirthDate = 1970-01-31
StudyDescription = Left knee
```

| About | Keywords |
|---|---|
| The patient | `PatientName`, `PatientID`, `IssuerOfPatientID`, `PatientBirthDate`, `PatientSex`, `PatientAge`, `PatientSize`, `PatientWeight`, `PatientComments` |
| The study | `StudyInstanceUID`, `StudyID`, `StudyDate`, `StudyTime`, `StudyDescription`, `AccessionNumber`, `ReferringPhysicianName`, `InstitutionName`, `InstitutionAddress`, `InstitutionalDepartmentName` |
| The run | `SeriesInstanceUID`, `SeriesNumber`, `SeriesDescription`, `InstanceNumber`, `ProtocolName`, `BodyPartExamined`, `Laterality`, `OperatorsName`, `PerformingPhysicianName`, `ImageComments`, `Manufacturer`, `ManufacturerModelName`, `DeviceSerialNumber`, `StationName`, `KVP`, `XRayTubeCurrent`, `RadiationSetting`, `DistanceSourceToDetector`, `DistanceSourceToPatient` |

From a DICOM file, only the first two rows are taken, so `--template first.dcm` puts a run into the
study of another. Without a `StudyInstanceUID`, each file is a study of its own. Beside a
`BodyPartExamined`, the side is stored as `ImageLaterality`, which any part may have.

Values may be in any script, and are stored as UTF-8. A name has `^` between its parts, with the
family name first. A date is `YYYY-MM-DD` or `YYYYMMDD`, and a time is `HH:MM:SS` or `HHMMSS`. A
value that DICOM cannot hold, such as one that is too long, is refused and never cut. The daemon
does not see these fields, and no message repeats a value. Other users of a host can see its command
lines, so prefer a template there.
"""  # noqa: E501

_OF_PATIENT_AND_STUDY = (
    *("PatientName", "PatientID", "IssuerOfPatientID", "PatientBirthDate", "PatientSex"),
    *("PatientAge", "PatientSize", "PatientWeight", "PatientComments"),
    *("StudyInstanceUID", "StudyID", "StudyDate", "StudyTime", "StudyDescription"),
    *("AccessionNumber", "ReferringPhysicianName"),
    *("InstitutionName", "InstitutionAddress", "InstitutionalDepartmentName"),
)
_OF_RUN = (
    *("SeriesInstanceUID", "SeriesNumber", "SeriesDescription", "InstanceNumber", "ProtocolName"),
    *("BodyPartExamined", "Laterality", "OperatorsName", "PerformingPhysicianName"),
    *("ImageComments", "Manufacturer", "ManufacturerModelName", "DeviceSerialNumber"),
    *("StationName", "KVP", "XRayTubeCurrent", "RadiationSetting"),
    *("DistanceSourceToDetector", "DistanceSourceToPatient"),
)
_KEYWORDS = {keyword.lower(): keyword for keyword in (*_OF_PATIENT_AND_STUDY, *_OF_RUN)}
_CHOICES = {"PatientSex": "M|F|O", "Laterality": "L|R", "RadiationSetting": "SC|GR"}
_NAME_PART = r"[^\\^=]*"
_NAME_GROUP = rf"{_NAME_PART}(\^{_NAME_PART}){{0,4}}"
# By value representation: a pattern, the most bytes, and words for the pattern.
_FORMS = {
    "PN": (rf"{_NAME_GROUP}(={_NAME_GROUP}){{0,2}}", 64, "a name like Family^Given, without \\"),
    "LO": (r"[^\\]*", 64, "text without \\"),
    "SH": (r"[^\\]*", 16, "text without \\"),
    "ST": (r".*", 1024, "text"),
    "LT": (r".*", 10240, "text"),
    "CS": (r"[A-Z0-9 _]*", 16, "Latin letters, digits, spaces or _"),
    "DA": (r"[12][0-9]{7}", 8, "a date as YYYY-MM-DD"),
    "TM": (
        r"([01][0-9]|2[0-3])([0-5][0-9]([0-5][0-9](\.[0-9]{1,6})?)?)?",
        13,
        "a time as HH:MM:SS",
    ),
    "AS": (r"[0-9]{3}[DWMY]", 4, "an age like 045Y"),
    "IS": (r"[0-9]+", 9, "a whole number"),
    "DS": (r"[0-9]+(\.[0-9]*)?([eE][-+]?[0-9]+)?", 16, "a number with a decimal point"),
    "UI": (r"[012](\.(0|[1-9][0-9]*))+", 64, "numbers with points between them"),
}
_MOST_TEMPLATE_BYTES = 1 << 20


def _keyword(typed: str) -> str:
    key = re.sub(r"['\u2019]s\b|[\s_-]", "", typed.lower())
    if key not in _KEYWORDS:
        likely = difflib.get_close_matches(key, _KEYWORDS, 1)
        example = _KEYWORDS[likely[0]] if likely else "PatientName"
        raise ValueError(f"the keyword is not among those that can be set, such as {example}")
    return _KEYWORDS[key]


def _is_date(value: str) -> bool:
    try:
        return bool(datetime.datetime.strptime(value, "%Y%m%d"))
    except ValueError:
        return False


def checked_field(keyword: str, value: str) -> str:
    """Returns the value as DICOM spells it."""
    if not (value := value.strip()):
        return ""
    kind = optional_module("pydicom.datadict", "dicom").dictionary_VR(keyword)
    pattern, most_bytes, words = _FORMS[kind]
    if keyword in _CHOICES:
        pattern, words = _CHOICES[keyword], _CHOICES[keyword].replace("|", " or ")
    allowed = "\r\n" if kind in ("ST", "LT") else ""
    if any(unicodedata.category(each) in ("Cc", "Cs") and each not in allowed for each in value):
        raise ValueError(f"{keyword} has a control character, or bytes that are not UTF-8")

    if kind == "DA":
        value = re.sub(r"^([0-9]{4})[-./]([0-9]{2})[-./]", r"\1\2", value)
    elif kind == "TM":
        value = "".join(part.zfill(2) for part in re.split(r"(?<=[0-9]):(?=[0-9])", value))
    elif kind == "CS":
        value = value.upper()
    if not re.fullmatch(pattern, value, re.DOTALL) or (kind == "DA" and not _is_date(value)):
        raise ValueError(f"{keyword} is not as expected: {words}")
    if (size := len(value.encode())) > most_bytes:
        raise ValueError(f"{keyword} has {size} bytes in UTF-8, expected at most {most_bytes}")
    return value


def _parse(line: str) -> tuple[str, str]:
    if not (match := re.fullmatch(r"([^=:\t]*)(?:\s*[=:]|\t)(.*)", line, re.DOTALL)):
        raise ValueError("expected Keyword=value")
    keyword, value = _keyword(match[1]), match[2].strip()
    return keyword, checked_field(keyword, re.sub(r'^"([^"]*)"$', r"\1", value))


def parse_fields(assignments: Iterable[str]) -> dict[str, str]:
    return dict(map(_parse, assignments))


def _fields_of_dicom(path: Path) -> dict[str, str]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # pydicom's have the values
        dataset = read_dataset(path)
        values = {key: dataset.get(key) for key in _OF_PATIENT_AND_STUDY}
        return {key: str(value) for key, value in values.items() if value}


def _fields_of_text(contents: bytes) -> dict[str, str]:
    fields: dict[str, str] = {}
    for number, line in enumerate(map(str.strip, lines_of(contents)), 1):
        if line and not line.startswith("#"):
            with naming_in_errors(f"line {number}"):
                if re.search(r"\s#(\s|$)", re.sub(r'"[^"]*"$', "", line)):
                    raise ValueError(
                        "a comment needs a line of its own, and a value with ' # ' needs quotes"
                    )
                keyword, value = _parse(line)
                if fields.setdefault(keyword, value) != value:
                    raise ValueError(f"{keyword} was given before, with another value")
    if not fields:
        raise ValueError("it has no line Keyword = value")
    return fields


def read_template(path: Path, overridden: Iterable[str]) -> dict[str, str]:
    """A DICOM file's values are checked too, unless they are `overridden`."""
    with naming_in_errors(path):
        with path.open("rb") as file:
            contents = file.read(_MOST_TEMPLATE_BYTES + 1)
        if contents[128:132] != b"DICM" and path.suffix.lower() != ".dcm":
            if len(contents) > _MOST_TEMPLATE_BYTES:
                raise ValueError("it is not DICOM, and too long for a list of fields")
            return _fields_of_text(contents)
        fields = _fields_of_dicom(path)
        try:
            return {key: checked_field(key, fields[key]) for key in fields.keys() - {*overridden}}
        except ValueError as error:
            raise ValueError(f"{error}; --field overrides it") from None
