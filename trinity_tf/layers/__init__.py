"""The model's blocks, one Keras layer to a file.

Every weight that grows with the data (scenarios, card types, attributes) grows at the end of an
axis, and every embedding starts at zero. A grown model therefore starts out as the old one.
"""
