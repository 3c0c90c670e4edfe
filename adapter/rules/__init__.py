"""Clinical rules: the chain, the rule language, and the watch over each bed."""
