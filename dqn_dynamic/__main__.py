import sys

from dqn_dynamic.cli.main import main

sys.exit(main())
