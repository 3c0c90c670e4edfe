"""The `[web]` table."""

from adapter.config.fields import Address, Section


class Web(Section):
    listen: Address | None = None
