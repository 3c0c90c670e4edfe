"""Stand-ins for the ward and the hospital: what `demo`, `simulate` and `receive` play."""
