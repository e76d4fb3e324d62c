"""`shadow serve`: the API, the dashboard and the loops behind them."""
