"""What the data is declared to be: config, columns, features, tasks and spelling."""
