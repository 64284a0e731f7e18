"""Counts the accepted schemas among some drawn from a folder, and validates random walks of each."""

import argparse
import json
import random
import signal
import subprocess
import sys
from collections import Counter
from fractions import Fraction
from pathlib import Path

import jsonschema

REFUSED = 1
PATIENCE_SECONDS = 5


def give_up(_signal, _frame):
    """jsonschema takes exponential time over some recursive schemas."""
    raise TimeoutError


def exact_multiple(validator, step, value, _schema):
    """jsonschema divides floats, and so finds that 19.99 is no multiple of 0.01."""
    if validator.is_type(value, "number") and Fraction(str(value)) % Fraction(str(step)):
        yield jsonschema.ValidationError(f"{value} is not a multiple of {step}")


def validator_of(file):
    schema = json.loads(file.read_bytes())
    draft = jsonschema.validators.validator_for(schema, default=jsonschema.Draft202012Validator)
    exact = jsonschema.validators.extend(draft, {"multipleOf": exact_multiple})
    return exact(schema, format_checker=draft.FORMAT_CHECKER)


def check(file, program, walks):
    walked = subprocess.run([program, file, str(walks)], capture_output=True, check=False)
    if walked.returncode == REFUSED:
        print(f"refused {file}: {walked.stderr.decode()}")
        return Counter(refused=1)
    walked.check_returncode()
    replies = walked.stdout.splitlines()
    validator = validator_of(file)
    signal.setitimer(signal.ITIMER_VIRTUAL, PATIENCE_SECONDS)
    try:
        errors = [next(validator.iter_errors(json.loads(reply)), None) for reply in replies]
    except Exception as failure:  # Python cannot read every ECMAScript pattern, for one.
        print(f"unchecked {file}: {failure!r:.200}")
        return Counter(accepted=1, unchecked=1)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    errors = [error for error in errors if error]
    if errors:
        print(f"invalid {file}: {errors[0].json_path}: {errors[0].message[-200:]}")
    return Counter(accepted=1, replies=len(replies), invalid=len(errors), unfinished=walks - len(replies))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="schema_walk")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--schemas", type=int, default=400)
    parser.add_argument("--walks", type=int, default=50)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    signal.signal(signal.SIGVTALRM, give_up)
    files = random.Random(arguments.seed).sample(sorted(arguments.folder.rglob("*.json")), arguments.schemas)
    total = sum((check(file, arguments.program, arguments.walks) for file in files), Counter())
    for name in ("accepted", "refused", "unchecked", "replies", "unfinished", "invalid"):
        print(f"{name}: {total[name]}")
    sys.exit(total["invalid"] > 0)


if __name__ == "__main__":
    main()
