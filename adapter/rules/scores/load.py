"""Reads the built-in scores and a site's own."""

from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

from adapter.core.catalogue import Catalogue
from adapter.core.errors import UsageError
from adapter.core.settings import parse_section, read_toml
from adapter.rules.scores.score import Score
from adapter.rules.scores.spec import ScoreSpec


def built_in_scores() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(str(files("mappings")), "scores").glob("*.toml"))}


def load_scores(names: Sequence[str], folder: Path, catalogue: Catalogue) -> tuple[list[Score], Catalogue]:
    """The built-in scores and the files relative to `folder`, and the catalogue with their channels added."""
    scores, channels = [], dict(catalogue)
    for name in names:
        path = built_in_scores().get(name.lower(), folder / name)
        if not path.exists():
            raise UsageError(f"{path}: no such file, nor a built-in score; those are {', '.join(built_in_scores())}")
        spec = parse_section(ScoreSpec, read_toml(path), path)
        try:
            score = Score(spec, catalogue)
        except ValueError as error:
            raise UsageError(f"{path}: {error}") from None
        for channel in score.channels:
            if catalogue.find(channel.name) or channels.setdefault(channel.name, channel) is not channel:
                raise UsageError(f"{path}: there is already a channel {channel.name}; give the score another name")
        scores.append(score)
    return scores, Catalogue(channels.values()) if scores else catalogue
