"""The `dusq` command."""

import re
import sys

from . import _native

# The commands that run a model, after any of the options that all commands take.
_RUNS_A_MODEL = re.compile(r"(--json |--threads[ =]\d+ )*(calibrate|evaluate|tune) ")


def main() -> int:
    """Run the command on this process's arguments and return its exit status."""
    arguments = sys.argv[1:]
    asked = [*arguments[1:], "--help"] if arguments[:1] == ["help"] else arguments
    if _RUNS_A_MODEL.match(" ".join([*asked, ""])):
        try:
            from .calibration import _commands

            return _commands.main(asked)
        except ModuleNotFoundError as error:
            print(f"error: {error}: pip install 'dusq[calibration]'", file=sys.stderr)
            return 1
    return _native.main(["dusq", *arguments])


if __name__ == "__main__":
    sys.exit(main())
