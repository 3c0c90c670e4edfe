"""IEEE 11073 SDC devices. Experimental: the link uses a library that its makers do not offer for clinical use."""

from device_drivers.sdc.driver import Sdc

__all__ = ["Sdc"]
