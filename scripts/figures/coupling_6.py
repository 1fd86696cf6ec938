"""Figure 6 of the coupling paper: CSBP on regular and coupled matrices of three degrees."""

from scripts.figures.command import figure_command
from scripts.figures.coupling_study import CSBP, ensembles, figure


@figure_command
def main(run, quick):
    matrices = [matrix for dl in (5, 7, 9) for matrix in ensembles(dl)]
    return figure(run, quick, matrices, [CSBP], "CSBP with and without coupling")


if __name__ == "__main__":
    main()
