"""Plain calls and puts with dividends and curves, many in one kernel."""
