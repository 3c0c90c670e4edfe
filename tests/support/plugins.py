"""Plug-ins for the processes that a test starts."""


def install_driver(folder, name, source):
    """`source` defines the class `Plugin`. Gives the environment in which it is the driver `name`."""
    info = folder / f"{name}-1.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text(f"Name: {name}\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[vitalgate.drivers]\n{name} = {name}:Plugin\n")
    (folder / f"{name}.py").write_text(source)
    return {"PYTHONPATH": str(folder)}
