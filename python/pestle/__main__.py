"""`python -m pestle` is the `pestle` command, for when its folder is not on the PATH."""

import os
import sys
from importlib.metadata import files

for file in files("pestle") or []:
    if file.match("bin/pestle"):
        os.execv(str(file.locate()), ["pestle", *sys.argv[1:]])
sys.exit("pestle: the program was not installed with this package")
