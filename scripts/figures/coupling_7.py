"""Figure 7 of the coupling paper: CSBP and basis pursuit on regular, coupled and SBB matrices."""

from scripts.figures.command import figure_command
from scripts.figures.coupling_study import BASIS_PURSUIT, CSBP, ensembles, figure, length


@figure_command
def main(run, quick):
    sbb = [{"kind": "sbb", "label": "SBB", "m": length(quick) // k, "row_weight": 7 * k} for k in (2, 3, 4)]
    return figure(run, quick, ensembles(7) + sbb, [CSBP, BASIS_PURSUIT], "CSBP and basis pursuit")


if __name__ == "__main__":
    main()
