"""One module for each group of commands. They import what is costly only when they run."""
