"""The three arrangements of Koumura and Okanoya (2016, PLoS ONE 11:e0159188), as baselines."""
