"""What `check` and `spec` do: advise on a configuration, try its connections, and specify its interfaces."""
