"""What a model call costs in dollars.

`price` has the rates and the arithmetic. `listed` finds a model's rates in the data that comes with genai-prices, and
is slow to import. `book` has `Prices`, which asks it once for each model and puts a user's own prices first.
"""
