"""Philips IntelliVue monitors, by their Data Export protocol on MIB/RS232 or UDP."""

from device_drivers.philips_intellivue.driver import PhilipsIntellivue

__all__ = ["PhilipsIntellivue"]
