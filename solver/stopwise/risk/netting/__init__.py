"""Netting sets: exposure, collateral and CVA along the paths of one joint model."""
