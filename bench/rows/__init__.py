"""The work that is timed. `table.py` names every row."""
