"""The training loop and the networks that it trains. Importing its modules imports torch."""
