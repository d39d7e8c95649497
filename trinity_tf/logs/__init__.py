"""Reading and writing impression logs. The format is described in data/README.md."""
