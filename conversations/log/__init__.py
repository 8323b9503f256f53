"""What is stored about conversations. All their SQL is here, and one module writes each table."""
