"""What Cardioform stores, and opens in every later release."""
