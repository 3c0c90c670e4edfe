"""The Bluetooth health characteristics, as a gateway forwards their notifications."""

from device_drivers.bluetooth_health.driver import BluetoothHealth

__all__ = ["BluetoothHealth"]
