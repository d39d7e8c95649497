"""The ranking service: live counts, scoring and exploration. docs/online.md describes it."""
