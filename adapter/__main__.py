"""Starts the `vitalgate` command, which is also `python -m adapter`."""

import atexit
import gc


def main() -> None:
    # Imports make many objects and hardly any garbage. Searching them for it would be a sixth of a short command.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)

    from adapter.cli.main import main as run_command

    run_command()


if __name__ == "__main__":
    main()
