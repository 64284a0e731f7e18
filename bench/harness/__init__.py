"""What every row uses: running programs, timing them fairly and reporting the results."""
