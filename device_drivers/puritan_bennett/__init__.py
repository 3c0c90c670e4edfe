"""Puritan Bennett 840 and 980 ventilators: the replies to SNDF and SNDA, and the waveform port."""

from device_drivers.puritan_bennett.driver import PuritanBennett

__all__ = ["PuritanBennett"]
