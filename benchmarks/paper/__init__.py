"""Table 1 and Figures 1 to 3 of Leino et al., *Feature-Wise Bias Amplification*."""
