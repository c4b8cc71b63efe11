"""`python -m jdepth` is the `jdepth` command."""

import sys

from jdepth.cli.main import main

sys.exit(main())
