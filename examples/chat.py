"""Streams a model's answer to one question: python chat.py MODEL QUESTION"""

import sys

import pestle

if len(sys.argv) != 3:
    sys.exit("usage: python chat.py MODEL QUESTION")
try:
    model = pestle.load(sys.argv[1])
    for piece in model.chat([{"role": "user", "content": sys.argv[2]}], max_tokens=64, stream=True):
        print(piece, end="", flush=True)
    print()
except pestle.Error as error:
    sys.exit(str(error))
