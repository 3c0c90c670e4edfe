"""QEMU in software emulation, with a shell, a USB serial adapter, and a plug to pull."""

import socket
import subprocess

from tests.support.waiting import wait_for

PORT = "/dev/serial/by-id/usb-QEMU_QEMU_USB_SERIAL_BED07-if00-port0"
SLOW_S = 600
"""How long anything may take. An emulated processor on a busy host is very slow."""
_KERNEL_OPTIONS = f"root=/dev/vda console=ttyS0 quiet mitigations=off systemd.default_timeout_start_sec={SLOW_S}"
_ADAPTER = "usb-serial,id=adapter,chardev=device,serial=BED07,always-plugged=true"


class Machine:
    def __init__(self, base, disk):
        self._base, self._disk, self._folder = base, disk, disk.parent
        self._process, self._sockets = None, {}

    def boot(self):
        """Returns when the machine's shell is there. vitalgate may still be starting."""
        (kernel,), (initrd,) = (self._base.glob(f"boot/{name}-*") for name in ("vmlinuz", "initrd.img"))
        command = ["qemu-system-x86_64", "-nodefaults", "-display", "none", "-m", "1024", "-cpu", "Nehalem"]
        command += ["-kernel", kernel, "-initrd", initrd, "-append", _KERNEL_OPTIONS]
        command += ["-drive", f"file={self._disk},format=raw,if=virtio", "-nic", "user,model=virtio-net-pci"]
        for name in ("shell", "monitor", "device"):
            (self._folder / name).unlink(missing_ok=True)
            command += ["-chardev", f"socket,id={name},path={self._folder / name},server=on,wait=off"]
        command += ["-serial", f"file:{self._folder / 'console'}", "-serial", "chardev:shell", "-mon", "monitor"]
        self._process = subprocess.Popen([*command, "-device", "qemu-xhci", "-device", _ADAPTER])
        self._sockets = {
            name: wait_for(lambda name=name: self._connect(name)) for name in ("shell", "monitor", "device")
        }
        self._output = self._sockets["shell"].makefile(errors="replace")
        self._read_answer()

    def cut_power(self):
        """All that the machine's kernel has not yet handed to its disk is lost."""
        if self._process:
            self._process.kill()
            self._process.wait()
        for each in self._sockets.values():
            each.close()

    def run(self, command, expect=0):
        """Run a line in a root shell, and give what it printed."""
        self._sockets["shell"].sendall(f"{command}\n".encode())
        status, output = self._read_answer()
        assert expect in (None, status), f"{command}: exit status {status}\n{output}"
        return output.strip()

    def send_from_device(self, data):
        self._sockets["device"].sendall(data)

    def unplug(self):
        self._sockets["monitor"].sendall(b"device_del adapter\n")

    def plug_in(self):
        self._sockets["monitor"].sendall(f"device_add {_ADAPTER}\n".encode())

    def _connect(self, name):
        assert self._process.poll() is None, "QEMU has ended"
        connection = socket.socket(socket.AF_UNIX)
        if connection.connect_ex(str(self._folder / name)):
            return connection.close()
        connection.settimeout(SLOW_S)
        return connection

    def _read_answer(self):
        lines = []
        while "@@ " not in (line := self._output.readline()):
            assert line, "QEMU has ended"
            lines.append(line)
        last, _, status = line.rpartition("@@ ")
        return int(status), "".join(lines) + last
