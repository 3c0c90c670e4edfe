"""Getinge (Maquet) Servo ventilators, over SCI (Servo-u, -n, -air and -c) or CIE (Servo-i and -s)."""

from device_drivers.getinge_servo.driver import GetingeServo

__all__ = ["GetingeServo"]
