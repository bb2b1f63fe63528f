"""The review states of XLIFF 1.2 and 2, and those that Trados, memoQ and Phrase add."""

from collections.abc import Mapping

from nmt_core.formats.markup import Element, get_local_name

VERSION_1_REVIEW_STATE = {"state": "needs-review-translation"}
VERSION_2_REVIEW_STATE = {"state": "translated", "subState": "nmt:needs-review"}
TRADOS_REVIEW_STATE = {"conf": "Draft", "origin": "mt"}
UNTRANSLATED_STATES = ("new", "needs-translation", "initial")
UNCONFIRMED_TRADOS_STATUSES = ("Draft", "RejectedTranslation", "RejectedSignOff")

PHRASE_CONFIRMED = "{http://www.memsource.com/mxlf/2.0}confirmed"
_MEMOQ_STATUS = "{MQXliff}status"
_UNCONFIRMED_MEMOQ_STATUSES = (
    *("notstarted", "pretranslated", "partiallyedited", "machinetranslated"),
    *("assembledfromfragments", "rejected"),
)
_UNREVIEWED_QUALIFIERS = ("mt-suggestion", "leveraged-mt", "fuzzy-match", "tm-suggestion")
_UNIT_REVIEW_STATE = {"approved": "no", _MEMOQ_STATUS: "PartiallyEdited", PHRASE_CONFIRMED: "0"}


def is_unconfirmed(unit: Element) -> bool:
    """Return whether the attributes of the <trans-unit> `unit` mark its target as a draft."""
    target = unit.find("{*}target")
    attributes = {} if target is None else target.attrib
    qualifier = attributes.get("state-qualifier", "")
    is_reviewed = unit.get("approved") == "yes" or attributes.get("state") in (
        "final",
        "signed-off",
    )
    return (
        unit.get("approved") == "no"
        or (not is_reviewed and qualifier.startswith((*_UNREVIEWED_QUALIFIERS, "rejected-")))
        or unit.get(_MEMOQ_STATUS, "").lower() in _UNCONFIRMED_MEMOQ_STATUSES
        or unit.get(PHRASE_CONFIRMED) in ("0", "false")
    )


def has_placeholder_state(unit: Element) -> bool:
    """Return whether, in the state of `unit`, a target that copies its source is no translation."""
    if get_local_name(unit) == "segment":
        return unit.get("state", "initial") == "initial"
    target = unit.find("{*}target")
    state = None if target is None else target.get("state")
    return state in (*UNTRANSLATED_STATES, "needs-l10n") or unit.get(_MEMOQ_STATUS) == "NotStarted"


def is_locked(element: Element | None) -> bool:
    """Return whether a unit or a Trados status has a `locked` attribute, in any namespace."""
    return element is not None and any(
        name.rpartition("}")[2] == "locked" and value.lower() in ("true", "locked", "yes", "1")
        for name, value in element.items()
    )


def get_unit_review_state(unit: Element) -> Mapping[str, str]:
    """Return the attributes, by qualified name, that mark a filled `unit` for review."""
    if get_local_name(unit) == "segment":
        return VERSION_2_REVIEW_STATE
    attributes = {}
    for name in _UNIT_REVIEW_STATE.keys() & unit.keys():
        namespace, _, local_name = name.lstrip("{").rpartition("}")
        prefixes = (
            f"{prefix}:" for prefix, uri in unit.nsmap.items() if prefix and uri == namespace
        )
        attributes[next(prefixes, "") + local_name] = _UNIT_REVIEW_STATE[name]
    return attributes
