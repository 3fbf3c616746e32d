"""Class shares: how often each class is predicted, against how often it occurs."""
