"""`python -m pestle` is the `pestle` command, for when its folder is not on the PATH."""

from pestle_command import main

main()
