import os
import sys

if __name__ == "__main__":
    # `python -m` puts the current folder here, where a user's `json.py` would be imported in place of Python's.
    if not sys.flags.safe_path:
        sys.path[0] = os.path.dirname(sys.executable)

    from typednn._cli import main

    sys.exit(main())
