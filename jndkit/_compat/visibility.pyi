from jndkit.benchmark.fitting import fit_pairs as fit_pairs
from jndkit.benchmark.fitting import fit_thresholds as fit_thresholds
from jndkit.benchmark.fitting import summary as summary
