"""Emitter: the costly half of publishing, done later by the queue's consumer."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from adapter.core.catalogue import Catalogue, standard_catalogue

if TYPE_CHECKING:
    from adapter.delivery.site_codes import SiteMapping
    from adapter.store.records import Record


@dataclass(frozen=True)
class EmitterContext:
    config: Any
    """The destination's configuration."""
    records: Callable[[Iterable[str]], list["Record"]] = lambda external_ids: []
    """Reads the bare records with these external ids, in one query."""
    catalogue: Catalogue = field(default_factory=standard_catalogue)
    codes: Mapping[str, "SiteMapping"] = field(default_factory=dict)


class Emitter:
    """Turns stored records into entities. Implement `supports`, and `run` or `batch`: the other comes with it."""

    def supports(self) -> Any:
        """The type of entity that it produces."""
        raise NotImplementedError

    def run(self, external_id: str, context: EmitterContext) -> Any:
        """One completely filled entity, or None if there is nothing to emit."""
        self._require_override("batch")
        return next(
            (entity for entity in self.batch([external_id], context) if entity.external_id == external_id), None
        )

    def batch(self, external_ids: Sequence[str], context: EmitterContext) -> Iterator[Any]:
        """The entities for many ids, in any order."""
        self._require_override("run")
        entities = (self.run(external_id, context) for external_id in external_ids)
        return (entity for entity in entities if entity is not None)

    def _require_override(self, name: str) -> None:
        if getattr(type(self), name) is getattr(Emitter, name):
            raise NotImplementedError(f"{type(self).__name__} must implement run or batch")
