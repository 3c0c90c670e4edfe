"""The command line: a module for each command, which imports what is costly only when it runs."""
