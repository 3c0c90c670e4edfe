"""The throttle between the raw stream and the chart."""
