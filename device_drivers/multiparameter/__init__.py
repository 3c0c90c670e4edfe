"""What the drivers of multiparameter monitors share: byte stuffing, naming, options and simulated curves."""
