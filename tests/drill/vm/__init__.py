"""The unit under systemd in a Debian virtual machine: `make vm-drill`, as root."""
