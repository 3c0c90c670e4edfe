"""`make bench`: the real daemon beside its peers, on the same work in one run."""
