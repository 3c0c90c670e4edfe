"""How FHIR is spelled on the wire: JSON that keeps a number's decimals, and searches by identifier."""

import re
from decimal import Decimal
from typing import Any
from urllib.parse import quote

import msgspec

Json = dict[str, Any]

MEDIA_TYPE = "application/fhir+json"

dump = msgspec.json.Encoder(decimal_format="number").encode
load = msgspec.json.Decoder(Json, float_hook=Decimal).decode


def search_by(identifier: Json) -> str:
    """The query for exactly this identifier. Unescaped, a comma in it would mean "or" and find someone else."""
    parts = (re.sub(r"[\\,$|]", r"\\\g<0>", identifier[part]) for part in ("system", "value"))
    return "identifier=" + quote("|".join(parts), safe="")
