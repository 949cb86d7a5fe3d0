"""Egloff's look-ahead and Van Roy's value iteration, certified by primal and dual bounds."""
