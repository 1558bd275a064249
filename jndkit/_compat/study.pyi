from jndkit.experiment.new import new_study as new_study
