"""The lines that the benchmarks print."""


def figure(label: str, value: str) -> None:
    print(f"  {label:<58}{value}", flush=True)


def target(label: str, value: str, wanted: str, met: bool) -> None:
    figure(label, f"{value:<22}{'met' if met else 'MISSED'} ({wanted})")


def require(condition: bool, what: str) -> None:
    """A figure for work that was not all done would mean nothing."""
    if not condition:
        raise SystemExit(f"wrong result: {what}")
