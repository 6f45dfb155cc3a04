"""`python -m dhpctl`."""

from dhpctl.cli.main import main

main()
