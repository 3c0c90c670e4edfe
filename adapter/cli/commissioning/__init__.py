"""What `probe` and `decode` use to watch a device, keep its bytes and put its output into words."""
