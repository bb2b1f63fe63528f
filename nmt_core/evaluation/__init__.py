"""BLEU, chrF, loss and log-probabilities of a model on given pairs."""
