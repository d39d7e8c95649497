"""Running the steps day by day, repairing their results, and using what they made."""
