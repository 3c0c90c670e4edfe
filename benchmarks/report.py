"""The lines that the benchmarks print."""


def figure(label: str, value: str) -> None:
    print(f"  {label:<62}{value}", flush=True)


def target(label: str, value: str, wanted: str, met: bool) -> None:
    figure(label, f"{value:<32}{'met' if met else 'MISSED'} ({wanted})")


def at_most(label: str, value: float, limit: float, unit: str, earlier: float | None = None) -> None:
    """Print a figure and its limit. `earlier` is the first release's figure in the same run."""
    ratio = f", {value / earlier:.2f} x {earlier:.1f}" if earlier else ""
    target(label, f"{value:.1f} {unit}{ratio}", f"at most {limit:g}", value <= limit)


def ratio_at_most(label: str, value: float, base: float, limit: float) -> None:
    target(label, f"{value:.4g} / {base:.4g} = {value / base:.3g}", f"at most {limit:g}", value <= limit * base)


def require(condition: bool, what: str) -> None:
    """End the run unless the condition holds. A figure for work that was not all done would mean nothing."""
    if not condition:
        raise SystemExit(f"wrong result: {what}")
