"""The daemon's intake and rules, run over a recording."""
