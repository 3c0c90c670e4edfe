"""The history of patients on disk: the movements, and the claims and periods derived from them.

`adapter.patients` describes the derivation. The caller owns the transaction.
"""

from adapter.store.history.changes import Changes, apply
from adapter.store.history.identities import identify, key_at, knows, retired_keys, survivor, survivors
from adapter.store.history.queries import Lookup, changes_of, conflicts, period_at, periods_between, stay_at, stays
from adapter.store.history.retention import purge

__all__ = [
    "Changes",
    "Lookup",
    "apply",
    "changes_of",
    "conflicts",
    "identify",
    "key_at",
    "knows",
    "period_at",
    "periods_between",
    "purge",
    "retired_keys",
    "stay_at",
    "stays",
    "survivor",
    "survivors",
]
