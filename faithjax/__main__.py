"""`python -m faithjax`."""

from faithjax.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main())
