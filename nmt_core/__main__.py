import sys

from nmt_core.cli.main import main

sys.exit(main())
