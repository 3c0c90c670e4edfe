"""Entities to bytes. No I/O and no clock."""
