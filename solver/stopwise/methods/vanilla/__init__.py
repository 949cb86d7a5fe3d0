"""Plain calls and puts on one lognormal asset, as the `boundary` method and the grid's batched path take them."""
