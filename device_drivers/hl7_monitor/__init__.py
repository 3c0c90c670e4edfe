"""Monitors that send HL7 v2 themselves: Mindray (PDS and PCD-01), Nihon Kohden, Philips and GE."""

from device_drivers.hl7_monitor.driver import Hl7Monitor

__all__ = ["Hl7Monitor"]
