"""The SenTec Digital Monitor, by its online text."""

from device_drivers.sentec.driver import Sentec

__all__ = ["Sentec"]
