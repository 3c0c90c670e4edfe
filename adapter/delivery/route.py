"""A destination's settings together with the site's tables that they refer to."""

from collections.abc import Mapping
from dataclasses import dataclass

from adapter.core.catalogue import Catalogue
from adapter.delivery.settings import Destination
from adapter.delivery.site_codes import SiteMapping


@dataclass(frozen=True)
class Route:
    """All that shapes one destination's messages."""

    name: str
    config: Destination
    facility: str
    catalogue: Catalogue
    codes: Mapping[str, SiteMapping]
