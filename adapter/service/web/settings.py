"""The old place of `web_settings`."""

from adapter.service.web_settings import Web

__all__ = ["Web"]
