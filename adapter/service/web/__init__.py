"""The status page, /metrics and /healthz. It is imported only where `[web] listen` is set.

`server` has the routes, behind `listener` and `guard`. The page's scripts in `static` draw JSON: `overview` makes what
every view shows, `tiles` the beds' tiles and `bed_view` one bed's own view. All three look at a `snapshot` of the
daemon, and show readings as `values` with their `labels`.
"""
