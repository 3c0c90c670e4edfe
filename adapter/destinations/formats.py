"""The table of destination formats. A new kind of destination is one folder and one line here."""

from pydantic import ValidationInfo

from adapter.core.errors import suggest
from adapter.delivery.settings import Destination
from adapter.destinations.fhir.destination import FhirDestination
from adapter.destinations.hl7.destination import Hl7Destination
from adapter.destinations.json.destination import JsonDestination

FORMATS: dict[str, type[Destination]] = {
    "hl7-pcd": Hl7Destination,
    "hl7-oru": Hl7Destination,
    "fhir": FhirDestination,
    "json": JsonDestination,
}


def parse_destination(table: object, info: ValidationInfo) -> Destination:
    """Validate a `[destinations.NAME]` table as the settings of its `format`."""
    if not isinstance(table, dict):
        raise ValueError("must be a table; each destination has its own, such as [destinations.engine]")
    name = str(table.get("format", ""))
    if name not in FORMATS:
        raise ValueError(f"format must be one of {', '.join(FORMATS)}{suggest(name, FORMATS)}")
    return FORMATS[name].model_validate(table, context=info.context)
