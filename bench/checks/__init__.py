"""The quality that goes with a speed."""
