"""Getinge (Maquet) Servo ventilators, over SCI (Servo-u, -n, -air and -c) or CIE (Servo-i and -s).

The data is binary, so XON/XOFF on the way would corrupt it. SCI's link supervision expects a `PING`, which the driver
does not send.
"""

from device_drivers.getinge_servo.driver import GetingeServo

__all__ = ["GetingeServo"]
