from jndkit.datasets._goepfert import goepfert_pairs as goepfert_pairs
from jndkit.study.cleaning import Cohort as Cohort
from jndkit.study.cleaning import clean as clean
from jndkit.study.simulation import cohort_parameters as cohort_parameters
from jndkit.trials.fitting import fit_trials as fit_trials
from jndkit.trials.pair_files import read_pairs as read_pairs
from jndkit.trials.reading import read_trials as read_trials
