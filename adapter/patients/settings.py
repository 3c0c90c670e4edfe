"""The `[patients]` table."""

from ipaddress import IPv6Address, ip_address
from typing import Annotated, Self

from pydantic import AfterValidator, Field, IPvAnyNetwork, model_validator

from adapter.core.beds import normal_bed
from adapter.core.settings import Address, Duration, Section, Timeout, Tls
from adapter.core.times import DAY

Bed = Annotated[str, AfterValidator(normal_bed), Field(min_length=1)]


class Patients(Section):
    adt_listen: Address | None = None
    tls: Tls | None = None
    allow: tuple[IPvAnyNetwork, ...] | None = Field(None, min_length=1)
    max_frame_bytes: int = Field(1_048_576, ge=1024)
    max_connections: int = Field(16, ge=1)
    charset: str = "utf-8"
    id_type: str = Field("MR", min_length=1)
    id_authority: str | None = Field(None, min_length=1)
    facility: str | None = Field(None, min_length=1)
    processing_ids: frozenset[Annotated[str, AfterValidator(str.upper), Field(min_length=1)]] | None = Field(
        None, min_length=1
    )
    quiet_after: Timeout | None = None
    temporary_moves: bool = True

    beds: tuple[str, ...] = ()
    aliases: dict[Bed, tuple[Bed, ...]] = Field(default_factory=dict)

    retention: Timeout = 30 * DAY
    hold_for: Duration = DAY

    @model_validator(mode="after")
    def _can_listen(self) -> Self:
        if self.tls and not self.tls.cert_file:
            raise ValueError("tls needs cert_file")
        try:
            if b"MSH|\r".decode(self.charset, "replace") != "MSH|\r":
                raise LookupError
        except LookupError:
            raise ValueError(f'charset {self.charset!r} cannot be used; write "utf-8", "latin-1" or the like') from None
        return self

    @model_validator(mode="after")
    def _aliases_are_distinct(self) -> Self:
        owners = {bed: bed for bed in self.aliases}
        for bed, spellings in self.aliases.items():
            for spelling in spellings:
                if owners.setdefault(spelling, bed) != bed:
                    raise ValueError(f"aliases: {spelling!r} would be both {owners[spelling]!r} and {bed!r}")
        return self

    def allows(self, host: str) -> bool:
        address = ip_address(host)
        if isinstance(address, IPv6Address):
            address = address.ipv4_mapped or address
        return self.allow is None or any(address in network for network in self.allow)
