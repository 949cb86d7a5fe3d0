"""The regression's Greeks: three estimators, and the rounds of sampling that bring one to its aims."""
