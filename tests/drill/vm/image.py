"""Builds the machine's disk: Debian 12, with vitalgate installed as docs/install.md says."""

import shutil
import subprocess
import sys

from tests.support.needs import ROOT

HOST = "10.0.2.2"
"""The host's loopback, as the machine sees it. The machine has no route to anything else."""
_PACKAGES = "systemd-sysv,udev,dbus,kmod,linux-image-amd64,e2fsprogs,python3-venv,tzdata"
_FILES = {
    "etc/fstab": "/dev/vda / ext4 defaults 0 1\n",
    "etc/systemd/network/host.network": "[Match]\nName=en*\n[Network]\nAddress=10.0.2.15/24\nIPv6AcceptRA=no\n",
    # Runs each line from the second serial port, and ends its output with the exit status.
    "usr/local/bin/drill-shell": """#!/bin/sh
stty raw -echo
echo "@@ 0"
while read -r line; do
    sh -c "$line" </dev/null >/run/drill.out 2>&1
    status=$?
    cat /run/drill.out
    echo "@@ $status"
done
""",
    "etc/systemd/system/drill-shell.service": """[Service]
ExecStart=/bin/sh /usr/local/bin/drill-shell
StandardInput=tty
TTYPath=/dev/ttyS1
[Install]
WantedBy=multi-user.target
""",
}
_INSTALL = """
python3 -m venv /opt/vitalgate
/opt/vitalgate/bin/pip install --quiet --no-index /wheels/*.whl
ln -s /opt/vitalgate/bin/vitalgate /usr/local/bin/
systemd-sysusers
systemctl enable vitalgate drill-shell systemd-networkd
systemctl mask apt-daily.timer apt-daily-upgrade.timer systemd-networkd-wait-online.service
systemctl mask getty.target serial-getty@ttyS0.service e2scrub_reap.service
"""


def run(*command):
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def debian(cache):
    """The bare system, which is kept between runs."""
    if not (root := cache / "debian").exists():
        shutil.rmtree(partial := cache / "debian.partial", ignore_errors=True)
        cache.mkdir(parents=True, exist_ok=True)
        run("debootstrap", "--variant=minbase", f"--include={_PACKAGES}", "bookworm", partial)
        partial.rename(root)
    return root


def build_disk(base, folder, site_files):
    """A disk with the checkout's vitalgate, and with these files in /etc/vitalgate."""
    root, disk = folder / "root", folder / "disk.img"
    run("cp", "-a", base, root)
    pins = ROOT / "requirements/runtime.txt"
    run(sys.executable, "-m", "pip", "wheel", "--quiet", "--wheel-dir", root / "wheels", "-r", pins, ROOT)
    files = _FILES | {f"etc/vitalgate/{name}": text for name, text in site_files.items()}
    files["etc/sysusers.d/vitalgate.conf"] = (ROOT / "systemd/vitalgate.sysusers.conf").read_text()
    files["etc/systemd/system/vitalgate.service"] = (ROOT / "systemd/vitalgate.service").read_text()
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    run("chroot", root, "/usr/bin/env", "-i", "PATH=/usr/sbin:/usr/bin", "sh", "-ec", _INSTALL)
    run("mke2fs", "-q", "-t", "ext4", "-d", root, disk, "4G")
    shutil.rmtree(root)
    return disk
