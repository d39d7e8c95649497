"""The ranking service: Record, Rank and Audience. docs/online.md describes it."""
