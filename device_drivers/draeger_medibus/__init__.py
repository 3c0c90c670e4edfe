"""Dräger ventilators, anaesthesia machines and incubators, over MEDIBUS or MEDIBUS.X."""

from device_drivers.draeger_medibus.driver import DraegerMedibus

__all__ = ["DraegerMedibus"]
