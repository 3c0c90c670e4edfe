"""Clinical rules: their language, and the code that runs them at each bed."""
