"""The command line on the emulated GPU: `python -m tests.gpu_stand_in solve A.npy y.npy -o x.npy`."""

import sys

from tests.gpu_stand_in import missing_requirement

if __name__ == "__main__":
    if problem := missing_requirement():
        sys.exit(problem)

    from cuss.cli import main
    from tests.gpu_stand_in.modules import installed

    with installed():
        sys.exit(main())
