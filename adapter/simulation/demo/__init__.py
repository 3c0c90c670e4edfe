"""`vitalgate demo`: the real daemon between two simulated beds and two built-in receivers."""
