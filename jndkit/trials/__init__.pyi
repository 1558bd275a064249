from .fitting import fit_trials as fit_trials
from .pair_files import read_pairs as read_pairs
from .pairs import evaluate_pairs as evaluate_pairs
from .reading import read_trials as read_trials
from .verdicts import Detection as Detection
from .verdicts import detection as detection
