"""The one path from a model to a decision: scores, held-out rows, evidence of bias, and offsets."""
