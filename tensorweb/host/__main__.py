"""`python -m tensorweb.host`: the command line, for a checkout that is not installed."""

from tensorweb.host.cli import main

main()
