"""What a contract does to the values: on its dates, and between them."""
