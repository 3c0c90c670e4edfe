"""The status report, which `vitalgate status`, the page and the metrics all show. It holds no patient's identity.

`model` is the report. `problems` is the one place for what needs a person: add a new problem there, its kind to
`kinds`, and its runbook to docs/runbooks.md. `tracker` remembers when each problem began, and who has acknowledged it.
`reporter` collects a running daemon's figures, `conditions` and `readings` judge its devices and destinations, and
`assembly` makes the report. `model`, `problems` and `assembly` import none of the daemon, so that the command starts
quickly.
"""
