"""The `[web]` table of the configuration. It lies outside `web`, since that package imports the configuration."""

from typing import Self

from pydantic import model_validator

from adapter.core.settings import Address, SecretFile, Section, Tls
from adapter.core.sockets import is_loopback


class Web(Section):
    listen: Address | None = None
    password_file: SecretFile | None = None
    tls: Tls | None = None

    @model_validator(mode="after")
    def _is_guarded(self) -> Self:
        if self.tls and not self.tls.cert_file:
            raise ValueError("tls needs cert_file")
        if self.listen and not is_loopback(self.listen[0]) and not (self.tls and self.password_file):
            raise ValueError(
                f"the page shows vitals and other machines can reach {self.listen[0]}:"
                " set both password_file and tls.cert_file, or listen on 127.0.0.1"
            )
        return self
