"""The ranking model: what it knows of the data, its network, its training and its export."""
