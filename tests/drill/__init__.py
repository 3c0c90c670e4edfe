"""The seeded drill: `python -m tests.drill --kills N --seed S`."""
