"""Work that other systems do for us: Beam, TFDV and tf.distribute."""
