"""What every other package builds on: channels, units, values, time, errors and the base of all settings."""
