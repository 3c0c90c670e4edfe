"""GE and Datex-Ohmeda monitors, by the S/5 computer interface."""

from device_drivers.ge_s5.driver import GeS5

__all__ = ["GeS5"]
