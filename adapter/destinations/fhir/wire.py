"""FHIR's syntax: JSON that keeps a number's decimals, and the tokens of a search."""

import re
from decimal import Decimal
from typing import Any
from urllib.parse import quote

import msgspec

Json = dict[str, Any]

MEDIA_TYPE = "application/fhir+json"

dump = msgspec.json.Encoder(decimal_format="number").encode
load = msgspec.json.Decoder(Json, float_hook=Decimal).decode


def search_token(system: str, value: str) -> str:
    """An identifier or a code as a search value. Unescaped, a comma in it would mean "or" and find something else."""
    return "|".join(re.sub(r"[\\,$|]", r"\\\g<0>", part) for part in (system, value) if part)


def identifier_query(identifier: Json) -> str:
    """The query that finds the resources with this identifier; in any system, if it names none."""
    return "identifier=" + quote(search_token(identifier.get("system", ""), identifier["value"]), safe="")
