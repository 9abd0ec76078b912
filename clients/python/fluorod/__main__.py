import sys

from fluorod._command import main

sys.exit(main())
