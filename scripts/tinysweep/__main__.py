import sys

from tinysweep.cli import main

sys.exit(main())
