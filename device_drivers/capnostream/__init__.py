"""The Capnostream 20 capnograph and oximeter."""

from device_drivers.capnostream.driver import Capnostream

__all__ = ["Capnostream"]
