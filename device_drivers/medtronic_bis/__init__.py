"""Medtronic's BIS VISTA and A-2000, by their ASCII or binary protocol."""

from device_drivers.medtronic_bis.driver import MedtronicBis

__all__ = ["MedtronicBis"]
