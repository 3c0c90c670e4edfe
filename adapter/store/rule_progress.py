"""Stores how far each subject's rules and scores have got. The pipeline encodes and decodes the content."""

from collections.abc import Mapping
from sqlite3 import Connection

from adapter.core.times import DAY
from adapter.store.checksums import intact
from adapter.store.compression import Compression

_COMPRESSION = Compression(
    b'{"bed":"","patient":"","first_seen_ms":,"seen_ms":,"wall_ms":,"rules":{"offsets_ms":{"":0},"signals":['
    b'{"channel":"spo2","fixed_age_ms":null,"time":["",000],"value":.0,"intervals":[1000,1000,1000,1000,1000],'
    b'"highest":{}},{"channel":"","highest":{"600000":[[-000,.0]]}}],"runs":{"":{"fingerprint":"",'
    b'"last_event_ms":-4611686018427387904,"newest":["",000],"elapsed_ms":000,"steps":[{"onset_ms":000,'
    b'"sample_ms":000,"met_ms":000,"values":{"":.0}}],"holds":[{"onset_ms":000,"since_ms":000,"true_until_ms":000,'
    b'"spans":[[000,000]],"total_ms":000}],"tiers":{},"ending":null}},"scores":{}}}'
)
"""A subject with a hold under way is saved every few seconds. Compressed, it usually takes one page instead of four."""


def save(db: Connection, progress: Mapping[str, bytes]) -> None:
    # REPLACE would move the row, and so write the index's page too.
    db.executemany(
        """INSERT INTO rule_progress (subject, progress, written_up) VALUES (?, ?, uptime())
           ON CONFLICT DO UPDATE SET progress = excluded.progress, written_up = excluded.written_up""",
        [(subject, _COMPRESSION.pack(encoded)) for subject, encoded in progress.items()],
    )


def load(db: Connection) -> dict[str, bytes]:
    rows = db.execute(f"SELECT subject, progress FROM rule_progress WHERE {intact('rule_progress')}")
    return {subject: _COMPRESSION.unpack(stored) for subject, stored in rows}


def purge(db: Connection, keep_patients_ms: int) -> None:
    db.execute("DELETE FROM rule_progress WHERE written_up < uptime() - ?", (min(DAY, keep_patients_ms),))
