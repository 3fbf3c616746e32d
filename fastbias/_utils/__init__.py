"""Input checks, folds, memory and threads: what every other part stands on."""
