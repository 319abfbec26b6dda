"""The command line in a checkout: `python run.py --help`."""

from faithjax.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main())
