"""The status page, /metrics and /healthz. It is imported only where `[web] listen` is set."""
